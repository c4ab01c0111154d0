#include "engine/wait_schedule.hpp"

#include <algorithm>
#include <utility>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// Polling a network takes a system call with some providers and a few loads with others, so with a network
// the clock limits the spinning.
constexpr Duration network_spinning = 40us;

// How long a rank yields, after any progress, before it may sleep.
constexpr Duration normal_yielding = 5ms;
constexpr Duration oversubscribed_yielding = 500us;

// With a CPU of its own, a rank polls for this long after the start of a wait, and after each delivery. An
// idle core can take over 100 us to wake, and the delays of a collective's steps add up.
constexpr Duration dedicated_polling = 1100ms;

// A yield to a process that computes lasts for that process's whole time slice, whereas a sleeper that is
// woken gets the CPU at once. So after a long yield, a rank sleeps instead of yielding for a while. That
// backoff is short at first, since one stall proves little, and doubles if another soon follows.
constexpr Duration long_yield = 1ms;
constexpr Duration min_yield_backoff = 2ms;
constexpr Duration max_yield_backoff = 50ms;

// Some events wake nobody: packets on a link with no wait object, a signal, a lock in shared memory. So
// each sleep lasts a fraction of the wait so far, which bounds both the delay and the CPU time. A provider
// moves bulk data only while it is polled, and reports no progress meanwhile, so sleeps are shorter then.
constexpr Duration shortest_sleep = 50us;
constexpr Duration longest_network_sleep = 2ms;
constexpr Duration longest_shm_sleep = 100ms;
constexpr int sleep_fraction = 16;
constexpr int bulk_sleep_fraction = 4096;

// A descriptor may stay readable with nothing to report. So a sleep that ignores the links follows each false
// alarm, and doubles in length with each of them.
constexpr std::uint16_t max_false_alarms = 8;

} // namespace

WaitSchedule::Pause WaitSchedule::next(Wait& wait, Instant now, const Activity& activity)
{
    const Instant woke_at = std::exchange(wait.woke_at, {});
    if (activity.has_bulk_in_flight && woke_at != Instant{} && now - woke_at > shortest_sleep) {
        wait.note_progress(); // a poll that took so long has moved data
    }
    if (wait.idle_since == Instant{}) {
        wait.idle_since = now;
        if (std::exchange(deliveries_, activity.deliveries) != activity.deliveries ||
            wait.polls_until == Instant{}) {
            wait.polls_until = now + dedicated_polling;
        }
    }

    const Duration waited = now - wait.idle_since;
    if (!conditions.is_oversubscribed && !conditions.is_rung_by_all_peers && activity.allows_spinning &&
        waited < network_spinning) {
        return {Pause::Kind::spin};
    }
    if (should_yield(wait, now)) {
        return {Pause::Kind::yield};
    }

    const Duration share = waited / (activity.has_bulk_in_flight ? bulk_sleep_fraction : sleep_fraction);
    const Duration limit = std::clamp(
        share, shortest_sleep, conditions.is_rung_by_all_peers ? longest_shm_sleep : longest_network_sleep);
    if (wait.was_woken_by_link) {
        return {Pause::Kind::sleep, std::min(limit, shortest_sleep * (1 << wait.false_alarms)), false};
    }
    return {Pause::Kind::sleep, limit, true};
}

bool WaitSchedule::should_yield(const Wait& wait, Instant now) const
{
    if (!conditions.may_sleep) {
        return true;
    }
    const Duration waited = now - wait.idle_since;
    if (conditions.is_oversubscribed) {
        return waited < oversubscribed_yielding && now >= may_yield_at_;
    }
    return waited < normal_yielding || (now < wait.polls_until && now >= may_yield_at_);
}

// A rank that seems to have its own CPU may share it with its threads, or with another job. Several threads
// may report the same stall.
void WaitSchedule::on_yield(const Wait& wait, Instant began, Instant ended)
{
    const bool can_back_off = conditions.is_oversubscribed ? conditions.is_rung_by_all_peers
                                                           : ended - wait.idle_since >= normal_yielding;
    if (can_back_off && ended - began > long_yield && began >= may_yield_at_) {
        const bool is_repeat = began - may_yield_at_ < std::max(yield_backoff_, 4 * (ended - began));
        yield_backoff_ = is_repeat ? std::clamp(2 * yield_backoff_, min_yield_backoff, max_yield_backoff)
                                   : min_yield_backoff;
        may_yield_at_ = ended + yield_backoff_;
    }
}

void WaitSchedule::on_wake(Wait& wait, Instant now, const Pause& pause, bool by_link)
{
    wait.woke_at = now;
    wait.was_woken_by_link = by_link;
    if (!pause.watches_links) {
        wait.false_alarms = std::min<std::uint16_t>(wait.false_alarms + 1, max_false_alarms);
    } else if (!by_link) {
        wait.false_alarms = 0;
    }
}

} // namespace moor::engine
