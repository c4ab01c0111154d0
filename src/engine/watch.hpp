// The progress thread's part in checking the network's paths on time. A program that waits or polls runs the
// checks itself. For any other, the thread visits the library; see lock.hpp.
#pragma once

#include "util/clock.hpp"

#include <atomic>

namespace moor::engine {

class Engine;

class Watch {
public:
    static constexpr Duration max_sleep = std::chrono::milliseconds(100);

    explicit Watch(Engine& engine) : engine_(engine) {}

    // For the program's threads. No visit polls after `set_on(false)`.
    void set_on(bool is_on) { is_on_ = is_on; }
    bool is_on() const { return is_on_; }

    // Has the paths checked if that is due, and returns the time until the next look. Call it without the
    // lock.
    Duration look();

private:
    bool try_visit(Duration patience);

    Engine& engine_;
    std::atomic<bool> is_on_ = false;
    Instant requested_check_ = Instant::min(); // when the last check that it requested was due
    Instant next_attempt_ = {};                // at that check
};

} // namespace moor::engine
