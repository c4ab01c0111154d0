#include "engine/waiter.hpp"

#include "os/affinity.hpp"
#include "os/cpu_quota.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// Some tens of microseconds either way. Polling a network takes a system call with some providers and a few
// loads with others, so there the clock decides.
constexpr int shm_spins = 4096;
constexpr int network_spins = 16;
constexpr Duration network_spinning = 40us;

constexpr Duration roomy_yielding = 5ms;
constexpr Duration crowded_yielding = 500us;

// A yield to a process that computes lasts for that one's whole turn, whereas the bell gets a sleeper the CPU
// at once. So after a yield of that length, a crowded rank goes straight to sleep for a while: briefly at
// first, since one stall proves little, and for longer each time that it soon loses another turn.
constexpr Duration lost_turn = 1ms;
constexpr Duration least_wariness = 2ms;
constexpr Duration most_wariness = 50ms;

// Neighbours ring the bell, but the network cannot: providers' wait descriptors are missing or spin.
// So each sleep lasts a fraction of the wait so far, which bounds both the delay and the CPU time.
constexpr Duration shortest_sleep = 50us;
constexpr Duration longest_network_sleep = 2ms;
constexpr Duration longest_shm_sleep = 100ms;
constexpr int sleep_fraction = 16;
constexpr int bulk_sleep_fraction = 4096;

} // namespace

// Ranks that share no memory cannot pool their CPUs, so each takes the others to be bound as it is, within
// those of its launcher.
Waiter::Waiter(link::shm::Endpoint& port, int ranks_on_node, bool uses_network)
    : port_(port), ranks_on_node_(ranks_on_node), uses_network_(uses_network), cpu_quota_(os::cpu_quota())
{
    if (port.ranks() < ranks_on_node) {
        const auto cpus_of_parent = static_cast<int>(os::allowed_cpus(getppid()).size());
        cpus_with_others_ = std::min(port.cpus_in_use() * ranks_on_node, cpus_of_parent);
    }
    judge_crowding();
}

// Ranks add their CPUs as they arrive, so a node can only become less crowded.
void Waiter::judge_crowding()
{
    const int cpus = std::max(port_.cpus_in_use(), cpus_with_others_);
    is_crowded_ = ranks_on_node_ > std::min<double>(cpus, cpu_quota_);
    spin_limit_ = is_crowded_ ? 0 : hears_only_neighbours() ? shm_spins : network_spins;
}

void Waiter::add_remote_jobs(int ranks_on_node, int cpus)
{
    has_other_jobs_ = true;
    ranks_on_node_ = std::max(ranks_on_node_, ranks_on_node);
    cpus_with_others_ = std::max(cpus_with_others_, cpus);
    judge_crowding();
}

void Waiter::give_way()
{
    if (is_crowded_) {
        judge_crowding();
    }
    if (is_crowded_ || library_lock.is_enabled()) {
        library_lock.without(sched_yield);
    }
}

// Several threads may report the same stall.
void Waiter::judge_yield(Instant began, Instant ended)
{
    if (ended - began > lost_turn && began >= yields_again_at_) {
        const bool is_again = began - yields_again_at_ < std::max(wariness_, 4 * (ended - began));
        wariness_ = is_again ? std::clamp(2 * wariness_, least_wariness, most_wariness) : least_wariness;
        yields_again_at_ = ended + wariness_;
    }
}

void Waiter::rest(Wait& wait, Instant now, bool has_bulk_in_flight)
{
    if (has_bulk_in_flight && wait.woke_at != Instant{} && now - wait.woke_at > shortest_sleep) {
        wait = {}; // a poll that took so long has moved data
    }
    wait.woke_at = {};
    wait.spins = spin_limit_;
    if (wait.idle_since == Instant{}) {
        wait.idle_since = now;
        if (is_crowded_) {
            judge_crowding();
        }
    }
    const Duration waited = now - wait.idle_since;
    if (spin_limit_ == network_spins && waited < network_spinning && !library_lock.is_enabled()) {
        wait.spins = 0;
        return;
    }
    if (waited < (is_crowded_ ? crowded_yielding : roomy_yielding) && now >= yields_again_at_) {
        library_lock.without(sched_yield);
        if (is_crowded_ && hears_only_neighbours()) {
            judge_yield(now, Clock::now());
        }
        return;
    }
    if (wait.ticket == 0) {
        wait.ticket = port_.doorbell().arm();
        port_.scan_unwatched();
        return;
    }

    // A ring that raced with the arming is lost (see Bell::ring), so this is bounded on one node too.
    const Duration share = waited / (has_bulk_in_flight ? bulk_sleep_fraction : sleep_fraction);
    const Duration longest = hears_only_neighbours() ? longest_shm_sleep : longest_network_sleep;
    library_lock.sleep(port_.doorbell(), wait.ticket, std::clamp(share, shortest_sleep, longest));
    wait.ticket = 0;
    wait.woke_at = Clock::now();
    time_asleep_ += wait.woke_at - now;
}

} // namespace moor::engine
