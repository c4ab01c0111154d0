// The two locks on one rank's part of a window. Ranks that map the part work them directly.
#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>

namespace moor::rma {

// Makes accumulates atomic, whatever their size and whoever applies them. Nobody waits while holding it.
class Latch {
public:
    void lock()
    {
        while (is_held_.exchange(true, std::memory_order_acquire))
            [[unlikely]]
            {
                for (int spins = 0; is_held_.load(std::memory_order_relaxed); spins++) {
                    if (spins > patience) {
                        sched_yield();
                    }
                }
            }
    }

    void unlock() { is_held_.store(false, std::memory_order_release); }

private:
    static constexpr int patience = 200;

    std::atomic<bool> is_held_ = false;
};

enum class LockKind : std::uint8_t {
    shared,
    exclusive,

    // Shared, and ahead of the queue, for a rank that holds other locks. Two such ranks would deadlock if
    // each could get behind a writer that waits for the other.
    overtaking,

    // The same, but only once the queue is empty or has had some time, so that ranks which poll under
    // MPI_Win_lock_all let a writer in.
    deferring,
};

// The lock of MPI_Win_lock. Claims are served in turn, so that a rank that polls under a lock cannot starve
// the one that it waits for.
class EpochLock {
public:
    struct Claim {
        LockKind kind;
        std::uint32_t ticket;
    };

    Claim claim(LockKind kind) { return {kind, kind < LockKind::overtaking ? next_ticket_++ : 0}; }
    bool has_queue() const { return turn_ != next_ticket_; }

    bool try_take(const Claim& claim)
    {
        const bool has_ticket = claim.kind < LockKind::overtaking;
        if (has_ticket && turn_ != claim.ticket) {
            return false;
        }
        const bool is_exclusive = claim.kind == LockKind::exclusive;
        std::int32_t holders = holders_;
        do {
            if (is_exclusive ? holders != 0 : holders == one_writer) {
                return false;
            }
        } while (!holders_.compare_exchange_weak(holders, is_exclusive ? one_writer : holders + 1));
        if (has_ticket) {
            turn_++;
        }
        return true;
    }

    void release(LockKind kind) { holders_ -= kind == LockKind::exclusive ? one_writer : 1; }

    // How many claims the owner's server keeps for ranks that cannot reach the lock. It counts a claim before
    // it tries the lock, and others read this after they have changed the lock, so one sees the other.
    std::atomic<std::uint32_t> deputized = 0;

private:
    static constexpr std::int32_t one_writer = -1;

    std::atomic<std::uint32_t> next_ticket_ = 0;
    std::atomic<std::uint32_t> turn_ = 0;
    std::atomic<std::int32_t> holders_ = 0;
};

// Memory that is all zeros is one in its first state.
struct Control {
    alignas(64) Latch latch;
    alignas(64) EpochLock lock;
};

} // namespace moor::rma
