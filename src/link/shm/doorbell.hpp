// A word in shared memory on which a process's threads sleep until someone has news for them.
#pragma once

#include "util/clock.hpp"

#include <atomic>
#include <cstdint>

namespace moor::link::shm {

// To sleep: arm, look for news once more, then sleep. A ring in between makes the sleep return at once.
class Doorbell {
public:
    using Sequence = std::uint32_t; // never 0

    Sequence arm() { return state_.fetch_or(armed) | armed; }
    void sleep(Sequence ticket, Duration limit);

    // There is no fence between the caller's news and this load, because it would cost every message.
    // So a ring can miss a sleeper that armed in the same microsecond: keep the first sleep short.
    void ring()
    {
        if ((state_.load(std::memory_order_relaxed) & armed) != 0) [[unlikely]] {
            wake();
        }
    }

private:
    static constexpr std::uint32_t armed = 1; // the other bits count wakings

    void wake();

    std::atomic<std::uint32_t> state_;
};

} // namespace moor::link::shm
