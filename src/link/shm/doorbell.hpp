// A futex in shared memory. A process's threads sleep on it, and its peers ring it to wake them.
#pragma once

#include "util/clock.hpp"

#include <atomic>
#include <cstdint>

namespace moor::link::shm {

// To sleep: call `arm`, check for work once more, then call `sleep`. If the doorbell is rung in between,
// `sleep` returns at once.
class Doorbell {
public:
    using Sequence = std::uint32_t; // never 0

    Sequence arm() { return state_.fetch_or(armed) | armed; }
    void sleep(Sequence sequence, Duration limit);

    // There is no fence between the caller's last store and this load, because it would cost every message.
    // So `ring` can miss a sleeper that armed in the same microsecond: keep the first sleep short.
    void ring()
    {
        if ((state_.load(std::memory_order_relaxed) & armed) != 0) [[unlikely]] {
            wake();
        }
    }

private:
    static constexpr std::uint32_t armed = 1; // the other bits count wake-ups

    void wake();

    std::atomic<std::uint32_t> state_;
};

} // namespace moor::link::shm
