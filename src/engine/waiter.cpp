#include "engine/waiter.hpp"

#include "os/affinity.hpp"
#include "os/cpu_quota.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// A rank spins for some tens of microseconds. Polling a network takes a system call with some providers and a
// few loads with others, so with a network the clock sets the limit, and is read every `network_spins` polls.
constexpr int shm_spins = 4096;
constexpr int network_spins = 16;
constexpr Duration network_spinning = 40us;

// How long a rank yields before it starts to sleep.
constexpr Duration normal_yielding = 5ms;
constexpr Duration oversubscribed_yielding = 500us;

// A yield to a process that computes lasts for that process's whole time slice, whereas the doorbell gets a
// sleeper the CPU at once. So after a long yield, an oversubscribed rank sleeps instead of yielding for a
// while. That backoff is short at first, since one stall proves little, and doubles if another soon follows.
constexpr Duration long_yield = 1ms;
constexpr Duration min_yield_backoff = 2ms;
constexpr Duration max_yield_backoff = 50ms;

// Local peers ring the doorbell, but the network cannot: providers' wait descriptors are missing or spin.
// So each sleep lasts a fraction of the wait so far, which bounds both the delay and the CPU time.
constexpr Duration shortest_sleep = 50us;
constexpr Duration longest_network_sleep = 2ms;
constexpr Duration longest_shm_sleep = 100ms;
constexpr int sleep_fraction = 16;
constexpr int bulk_sleep_fraction = 4096;

} // namespace

// Ranks that share no memory cannot see each other's CPUs. Each then assumes that the others have as many as
// it has, within the CPUs of its launcher.
Waiter::Waiter(link::shm::Endpoint& endpoint, int ranks_on_node, bool uses_network)
    : endpoint_(endpoint),
      ranks_on_node_(ranks_on_node),
      uses_network_(uses_network),
      cpu_quota_(os::cpu_quota())
{
    if (endpoint.ranks() < ranks_on_node) {
        const auto cpus_of_parent = static_cast<int>(os::allowed_cpus(getppid()).size());
        cpus_with_others_ = std::min(endpoint.cpus_in_use() * ranks_on_node, cpus_of_parent);
    }
    update_oversubscription();
}

// Ranks add their CPUs as they arrive, so a node can only become less oversubscribed.
void Waiter::update_oversubscription()
{
    const int cpus = std::max(endpoint_.cpus_in_use(), cpus_with_others_);
    is_oversubscribed_ = ranks_on_node_ > std::min<double>(cpus, cpu_quota_);
    spin_limit_ = is_oversubscribed_ ? 0 : is_woken_by_all_peers() ? shm_spins : network_spins;
}

void Waiter::add_remote_jobs(int ranks_on_node, int cpus)
{
    has_other_jobs_ = true;
    ranks_on_node_ = std::max(ranks_on_node_, ranks_on_node);
    cpus_with_others_ = std::max(cpus_with_others_, cpus);
    update_oversubscription();
}

void Waiter::yield_if_contended()
{
    if (is_oversubscribed_) {
        update_oversubscription();
    }
    if (is_oversubscribed_ || library_lock.is_enabled()) {
        library_lock.without(sched_yield);
    }
}

// Several threads may report the same stall.
void Waiter::on_yield(Instant began, Instant ended)
{
    if (ended - began > long_yield && began >= may_yield_at_) {
        const bool is_repeat = began - may_yield_at_ < std::max(yield_backoff_, 4 * (ended - began));
        yield_backoff_ = is_repeat ? std::clamp(2 * yield_backoff_, min_yield_backoff, max_yield_backoff)
                                   : min_yield_backoff;
        may_yield_at_ = ended + yield_backoff_;
    }
}

void Waiter::yield_or_sleep(Wait& wait, Instant now, bool has_bulk_in_flight)
{
    if (has_bulk_in_flight && wait.woke_at != Instant{} && now - wait.woke_at > shortest_sleep) {
        wait = {}; // a poll that took so long has moved data
    }
    wait.woke_at = {};
    wait.spins = spin_limit_;
    if (wait.idle_since == Instant{}) {
        wait.idle_since = now;
        if (is_oversubscribed_) {
            update_oversubscription();
        }
    }
    const Duration waited = now - wait.idle_since;
    if (spin_limit_ == network_spins && waited < network_spinning && !library_lock.is_enabled()) {
        wait.spins = 0;
        return;
    }
    if (waited < (is_oversubscribed_ ? oversubscribed_yielding : normal_yielding) && now >= may_yield_at_) {
        library_lock.without(sched_yield);
        if (is_oversubscribed_ && is_woken_by_all_peers()) {
            on_yield(now, Clock::now());
        }
        return;
    }
    if (wait.armed == 0) {
        wait.armed = endpoint_.doorbell().arm();
        endpoint_.scan_unwatched();
        return;
    }

    // A wake-up that races with the arming is lost (see Doorbell::ring), so every sleep has a limit.
    const Duration share = waited / (has_bulk_in_flight ? bulk_sleep_fraction : sleep_fraction);
    const Duration longest = is_woken_by_all_peers() ? longest_shm_sleep : longest_network_sleep;
    library_lock.sleep(endpoint_.doorbell(), wait.armed, std::clamp(share, shortest_sleep, longest));
    wait.armed = 0;
    wait.woke_at = Clock::now();
    time_asleep_ += wait.woke_at - now;
}

} // namespace moor::engine
