// How a rank passes the time while it waits: it spins, then yields, then sleeps, as its WaitSchedule says.
#pragma once

#include "channel/channel.hpp"
#include "engine/lock.hpp"
#include "engine/long_waits.hpp"
#include "engine/tuning.hpp"
#include "engine/wait_schedule.hpp"

#include <atomic>

namespace moor::engine {

class Waiter {
public:
    // One thread's wait.
    struct Wait {
        int spins = 0;

        // Not 0 during the one poll between arming the doorbell and sleeping.
        link::shm::Doorbell::Sequence armed = 0;

        WaitSchedule::Wait times;
        LongWaits* counted_in = nullptr;

        Wait() = default;
        Wait(const Wait&) = delete;
        Wait& operator=(const Wait&) = delete;

        ~Wait()
        {
            if (counted_in != nullptr) [[unlikely]] {
                counted_in->end();
            }
        }

        void note_progress()
        {
            spins = 0;
            armed = 0;
            times.note_progress();
        }
    };

    Waiter(channel::Channel& channel, const Tuning& tuning);

    void on_delivery() { deliveries_++; }

    // A thread of the program has made progress. Sleeping threads must look again, since it may have finished
    // what they wait for, or have taken the event that would have woken them.
    void on_progress()
    {
        if (library_lock.is_enabled()) [[unlikely]] {
            progress_count_.store(progress_count() + 1, std::memory_order_relaxed);
            doorbell_.ring();
        }
    }

    // Changes with each of those. It may be read without the lock.
    std::uint32_t progress_count() const { return progress_count_.load(std::memory_order_relaxed); }

    // Data that a device or a link is moving wakes nobody when it has arrived.
    void set_device_busy(bool is_busy) { is_device_busy_ = is_busy; }
    bool has_data_in_flight() const { return is_device_busy_ || channel_.has_bulk_in_flight(); }

    // False once it is time to call `pause`.
    bool spin(Wait& wait) const { return ++wait.spins < spin_limit_ && library_lock.allows_spinning(); }

    // Yields or sleeps at most once.
    void pause(Wait& wait, Instant now);

    // Yields if others need the CPU.
    void yield_if_contended();

    // For when this job connects to others, whose processes cannot ring its doorbell. `ranks_on_node`
    // processes of all the jobs together then share `cpus` CPUs.
    void add_remote_jobs(int ranks_on_node, int cpus);

    bool is_oversubscribed() const { return schedule_.conditions.is_oversubscribed; }
    bool has_other_jobs() const { return has_other_jobs_; }
    LongWaits& long_waits() { return long_waits_; }
    Duration time_asleep() const { return time_asleep_; }

private:
    void update_conditions();
    bool sleep(link::shm::Doorbell::Sequence armed, Duration limit);

    int spin_limit_ = 0;
    std::uint32_t deliveries_ = 0;
    std::atomic<std::uint32_t> progress_count_ = 0;
    channel::Channel& channel_;
    link::shm::Doorbell& doorbell_;
    WaitSchedule schedule_;
    LongWaits long_waits_;

    bool is_device_busy_ = false;
    int ranks_on_node_;
    bool has_other_jobs_ = false;
    int cpus_with_others_ = 0;
    double cpu_quota_;

    // One thread at a time watches the links. Its progress wakes the others.
    channel::WaitDescriptors links_;
    link::shm::DoorbellSocket socket_;
    bool is_watching_links_ = false;
    Duration time_asleep_ = {};
};

} // namespace moor::engine
