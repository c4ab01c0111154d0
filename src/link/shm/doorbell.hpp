// A futex in shared memory. A process's threads sleep on it, and its peers ring it to wake them.
//
// No system call waits for both a futex and descriptors. A thread that must also watch descriptors therefore
// names a datagram socket in the doorbell, and whoever rings sends it an empty datagram.
#pragma once

#include "os/descriptor.hpp"
#include "util/clock.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

namespace moor::link::shm {

// The socket of one sleeping thread at a time. It is created on first use.
class DoorbellSocket {
public:
    bool try_open();

private:
    friend class Doorbell;

    os::Descriptor socket_;
    std::uint64_t id_ = 0;
};

// To sleep: call `arm`, check for work once more, then call `sleep`. If the doorbell is rung in between,
// `sleep` returns at once.
class Doorbell {
public:
    using Sequence = std::uint32_t; // never 0

    enum class Wake : std::uint8_t { timeout, rung, descriptor };

    Sequence arm() { return state_.fetch_or(armed) | armed; }
    Wake sleep(Sequence sequence, Duration limit);

    // Also ends when one of the descriptors is readable, unless the socket cannot be opened. There may be one
    // descriptor for each rail.
    Wake sleep(Sequence sequence, Duration limit, DoorbellSocket& own, std::span<const int> descriptors);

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
    Wake outcome(Sequence sequence) const { return state_.load() == sequence ? Wake::timeout : Wake::rung; }

    std::atomic<std::uint32_t> state_;

    // The ids of the sleepers' sockets, or 0. A thread of the program needs one, and the progress thread one.
    std::array<std::atomic<std::uint64_t>, 2> sockets_;
};

} // namespace moor::link::shm
