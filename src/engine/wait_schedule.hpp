// Decides when a waiting thread spins, yields or sleeps, and for how long. It reads no clock and makes no
// system call: Waiter does that.
#pragma once

#include "util/clock.hpp"

#include <cstdint>

namespace moor::engine {

class WaitSchedule {
public:
    struct Conditions {
        bool is_oversubscribed = true;
        bool is_rung_by_all_peers = false; // no peer is across a network, or in another job
        bool may_sleep = true;
    };

    // One thread's wait.
    struct Wait {
        Instant polls_until = {}; // if the rank has a CPU of its own

        // Since the last progress.
        Instant idle_since = {};
        Instant woke_at = {};           // if it has just slept
        std::uint16_t false_alarms = 0; // in a row: a link ended a sleep, and had nothing to report
        bool was_woken_by_link = false;

        void note_progress() { *this = {polls_until}; }
    };

    // What the engine is doing.
    struct Activity {
        std::uint32_t deliveries = 0; // of packets and transfers so far, without acks and probes
        bool has_bulk_in_flight = false;
        bool allows_spinning = true; // no other thread needs the library's lock
    };

    struct Pause {
        enum class Kind : std::uint8_t { spin, yield, sleep };

        Kind kind;
        Duration limit = {};        // of a sleep
        bool watches_links = false; // whether they may end it
    };

    Conditions conditions;

    // After polls that found nothing.
    Pause next(Wait& wait, Instant now, const Activity& activity);

    void on_yield(const Wait& wait, Instant began, Instant ended);
    static void on_wake(Wait& wait, Instant now, const Pause& pause, bool by_link);

private:
    bool should_yield(const Wait& wait, Instant now) const;

    std::uint32_t deliveries_ = 0;
    Instant may_yield_at_ = {};
    Duration yield_backoff_ = {};
};

} // namespace moor::engine
