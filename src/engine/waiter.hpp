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
        Instant woke_at = {};                     // if its last rest was a sleep
        link::shm::Doorbell::Sequence ticket = 0; // if armed, and to look once more before sleeping
    };

    Waiter(link::shm::Endpoint& port, int ranks_on_node, bool uses_network);

    void note_progress(Wait& wait)
    {
        wait = {};
        if (library_lock.is_enabled()) [[unlikely]] {
            library_lock.wake_sleepers();
        }
    }

    // False once spinning is no longer worth it.
    bool spin(Wait& wait) const { return ++wait.spins < spin_limit_ && !library_lock.is_enabled(); }

    // Yields or sleeps once. A provider moves bulk data only while it is polled, and shows nothing for it.
    void rest(Wait& wait, Instant now, bool has_bulk_in_flight);

    // Yields if others need the CPU.
    void give_way();

    // Processes of other jobs cannot ring the bell. That many, with this job's, share those CPUs.
    void add_remote_jobs(int ranks_on_node, int cpus);

    bool is_oversubscribed() const { return is_crowded_; }
    Duration time_asleep() const { return time_asleep_; }

private:
    void judge_crowding();
    void judge_yield(Instant began, Instant ended);
    bool hears_only_neighbours() const { return !uses_network_ && !has_other_jobs_; }

    link::shm::Endpoint& port_;
    int ranks_on_node_;
    bool uses_network_;
    bool has_other_jobs_ = false;
    int cpus_with_others_ = 0;
    double cpu_quota_;
    bool is_crowded_ = true;
    int spin_limit_ = 0;
    Instant yields_again_at_ = {};
    Duration wariness_ = {};
    Duration time_asleep_ = {};
};

} // namespace moor::engine
