#include "engine/waiter.hpp"

#include "os/affinity.hpp"
#include "os/cpu_quota.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace moor::engine {
namespace {

// Polls before the first reading of the clock. Those of shared memory take some tens of microseconds in all.
constexpr int shm_spins = 4096;
constexpr int network_spins = 16;

} // namespace

// Ranks that share no memory cannot see each other's CPUs. Each then assumes that the others have as many as
// it has, within the CPUs of its launcher.
Waiter::Waiter(channel::Channel& channel, const Tuning& tuning)
    : channel_(channel),
      doorbell_(channel.shm_endpoint().doorbell()),
      ranks_on_node_(tuning.ranks_on_node),
      cpu_quota_(os::cpu_quota())
{
    const link::shm::Endpoint& endpoint = channel.shm_endpoint();
    if (endpoint.ranks() < ranks_on_node_) {
        const auto cpus_of_parent = static_cast<int>(os::allowed_cpus(getppid()).size());
        cpus_with_others_ = std::min(endpoint.cpus_in_use() * ranks_on_node_, cpus_of_parent);
    }
    schedule_.conditions.may_sleep = !tuning.busy_wait;
    update_conditions();
}

// Ranks add their CPUs as they arrive, so a node can only become less oversubscribed.
void Waiter::update_conditions()
{
    WaitSchedule::Conditions& conditions = schedule_.conditions;
    const int cpus = std::max(channel_.shm_endpoint().cpus_in_use(), cpus_with_others_);
    conditions.is_oversubscribed = ranks_on_node_ > std::min<double>(cpus, cpu_quota_);
    conditions.is_rung_by_all_peers = !channel_.uses_network() && !has_other_jobs_;
    spin_limit_ = is_oversubscribed() ? 0 : conditions.is_rung_by_all_peers ? shm_spins : network_spins;
}

void Waiter::add_remote_jobs(int ranks_on_node, int cpus)
{
    has_other_jobs_ = true;
    ranks_on_node_ = std::max(ranks_on_node_, ranks_on_node);
    cpus_with_others_ = std::max(cpus_with_others_, cpus);
    update_conditions();
}

void Waiter::yield_if_contended()
{
    if (is_oversubscribed()) {
        update_conditions();
    }
    if (is_oversubscribed() || !library_lock.allows_spinning()) {
        library_lock.yield();
    }
}

void Waiter::pause(Wait& wait, Instant now)
{
    using Kind = WaitSchedule::Pause::Kind;
    if (is_oversubscribed() && wait.times.idle_since == Instant{}) {
        update_conditions();
    }
    const WaitSchedule::Pause next =
        schedule_.next(wait.times, now, {deliveries_, has_data_in_flight(), library_lock.allows_spinning()});
    const link::shm::Doorbell::Sequence armed = std::exchange(wait.armed, 0);
    wait.spins = next.kind == Kind::spin ? 0 : spin_limit_;

    if (next.kind == Kind::yield) {
        if (wait.counted_in == nullptr && library_lock.is_enabled() && !is_oversubscribed()) {
            wait.counted_in = &long_waits_;
            long_waits_.begin();
            doorbell_.ring(); // so that the progress thread stops listening
        }
        library_lock.yield();
        schedule_.on_yield(wait.times, now, Clock::now());
    } else if (next.kind == Kind::sleep && armed == 0) {
        wait.armed = doorbell_.arm();
        channel_.shm_endpoint().scan_unwatched();
        links_ =
            next.watches_links && !is_watching_links_ ? channel_.arm_links() : channel::WaitDescriptors();
    } else if (next.kind == Kind::sleep) {
        const bool by_link = sleep(armed, next.limit);
        const Instant woke_at = Clock::now();
        WaitSchedule::on_wake(wait.times, woke_at, next, by_link);
        time_asleep_ += woke_at - now;
    }
}

// Returns whether a link ended it.
bool Waiter::sleep(link::shm::Doorbell::Sequence armed, Duration limit)
{
    const channel::WaitDescriptors links = std::exchange(links_, {});
    if (links.count == 0 || is_watching_links_) {
        library_lock.sleep(doorbell_, [&] { return doorbell_.sleep(armed, limit); });
        return false;
    }
    is_watching_links_ = true;
    const link::shm::Doorbell::Wake wake =
        library_lock.sleep(doorbell_, [&] { return doorbell_.sleep(armed, limit, socket_, links.all()); });
    is_watching_links_ = false;
    return wake == link::shm::Doorbell::Wake::descriptor;
}

} // namespace moor::engine
