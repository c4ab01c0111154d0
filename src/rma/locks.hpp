// The two locks of one rank's window segment. Ranks that map the segment operate on them directly.
#pragma once

#include "util/clock.hpp"

#include <sched.h>

#include <atomic>
#include <cstdint>

namespace moor::rma {

// Makes accumulates of any size atomic, whichever rank applies them. Its holder must never wait.
class SpinLock {
public:
    void lock()
    {
        while (is_held_.exchange(true, std::memory_order_acquire))
            [[unlikely]]
            {
                for (int spins = 0; is_held_.load(std::memory_order_relaxed); spins++) {
                    if (spins > spins_before_yield) {
                        sched_yield();
                    }
                }
            }
    }

    void unlock() { is_held_.store(false, std::memory_order_release); }

private:
    static constexpr int spins_before_yield = 200;

    std::atomic<bool> is_held_ = false;
};

enum class LockKind : std::uint8_t {
    shared,
    exclusive,

    // A shared lock that bypasses the queue, for a rank that already holds other locks of the window. Two
    // such ranks could deadlock if each were queued behind a writer that waits for the other.
    shared_bypass,

    // Like shared_bypass, but the rank first waits a limited time for the queue to empty. This keeps ranks
    // that poll under MPI_Win_lock_all from starving a writer.
    shared_deferred,
};

constexpr Duration max_deferral = std::chrono::milliseconds(250);

// The lock of MPI_Win_lock: a reader-writer ticket lock. Requests are granted in order, so a rank that polls
// under a lock cannot starve the rank that it waits for.
class EpochLock {
public:
    struct Request {
        LockKind kind;
        std::uint32_t ticket;
    };

    Request request(LockKind kind) { return {kind, kind < LockKind::shared_bypass ? next_ticket_++ : 0}; }
    bool has_queue() const { return now_serving_ != next_ticket_; }

    bool try_acquire(const Request& request)
    {
        const bool has_ticket = request.kind < LockKind::shared_bypass;
        if (has_ticket && now_serving_ != request.ticket) {
            return false;
        }
        const bool is_exclusive = request.kind == LockKind::exclusive;
        std::int32_t holders = holders_;
        do {
            if (is_exclusive ? holders != 0 : holders < 0) {
                return false;
            }
        } while (!holders_.compare_exchange_weak(holders, is_exclusive ? one_writer : holders + 1));
        if (has_ticket) {
            now_serving_++;
        }
        return true;
    }

    void release(LockKind kind) { holders_ -= holders_for(kind); }

    // What one holder adds to the count of holders.
    static std::int32_t holders_for(LockKind kind) { return kind == LockKind::exclusive ? one_writer : 1; }

    // A suspended lock grants nothing, because a NIC lock stands in for it. `resume` takes over the holders
    // of that lock, who may have called `release` already.
    void suspend() { holders_ += suspension; }
    void resume(std::int32_t holders) { holders_ += holders - suspension; }

    // The number of requests that the owner's Target has queued for origins that cannot map the lock. The
    // Target increments it before trying the lock, and other ranks read it after changing the lock. Both are
    // sequentially consistent, so at least one side sees the other.
    std::atomic<std::uint32_t> remote_waiters = 0;

private:
    static constexpr std::int32_t one_writer = -1;
    static constexpr std::int32_t suspension = INT32_MIN / 2;

    std::atomic<std::uint32_t> next_ticket_ = 0;
    std::atomic<std::uint32_t> now_serving_ = 0;
    std::atomic<std::int32_t> holders_ = 0;
};

// Zeroed memory is a valid initial state.
struct SegmentLocks {
    alignas(64) SpinLock accumulate;
    alignas(64) EpochLock epoch;
};

} // namespace moor::rma
