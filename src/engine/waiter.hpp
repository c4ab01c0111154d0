// How a rank passes the time while it waits: it spins, then yields, then sleeps.
#pragma once

#include "engine/lock.hpp"
#include "link/shm/endpoint.hpp"
#include "util/clock.hpp"

namespace moor::engine {

class Waiter {
public:
    // One thread's wait, since it last saw progress.
    struct Wait {
        int spins = 0;
        Instant idle_since = {};
        Instant woke_at = {}; // if it has just slept

        // Not 0 during the one poll between arming the doorbell and sleeping.
        link::shm::Doorbell::Sequence armed = 0;
    };

    Waiter(link::shm::Endpoint& endpoint, int ranks_on_node, bool uses_network);

    void note_progress(Wait& wait)
    {
        wait = {};
        if (library_lock.is_enabled()) [[unlikely]] {
            library_lock.wake_sleepers();
        }
    }

    // False once spinning is no longer worth it.
    bool spin(Wait& wait) const { return ++wait.spins < spin_limit_ && !library_lock.is_enabled(); }

    // Yields or sleeps once. Sleeps are shorter with bulk data in flight, because a provider moves that only
    // while it is polled, and reports no progress meanwhile.
    void yield_or_sleep(Wait& wait, Instant now, bool has_bulk_in_flight);

    // Yields if others need the CPU.
    void yield_if_contended();

    // For when this job connects to others, whose processes cannot ring its doorbell. `ranks_on_node`
    // processes of all the jobs together then share `cpus` CPUs.
    void add_remote_jobs(int ranks_on_node, int cpus);

    bool is_oversubscribed() const { return is_oversubscribed_; }
    Duration time_asleep() const { return time_asleep_; }

private:
    void update_oversubscription();
    void on_yield(Instant began, Instant ended);
    bool is_woken_by_all_peers() const { return !uses_network_ && !has_other_jobs_; }

    link::shm::Endpoint& endpoint_;
    int ranks_on_node_;
    bool uses_network_;
    bool has_other_jobs_ = false;
    int cpus_with_others_ = 0;
    double cpu_quota_;
    bool is_oversubscribed_ = true;
    int spin_limit_ = 0;
    Instant may_yield_at_ = {};
    Duration yield_backoff_ = {};
    Duration time_asleep_ = {};
};

} // namespace moor::engine
