// One rank's side of a window: its epochs and its operations. An operation uses loads and stores if this rank
// maps the target's segment, and otherwise goes through the Origin. Locks and accumulates may go by the
// NIC instead, whatever the target; see nic_atomics.hpp.
#pragma once

#include "rma/create.hpp"
#include "rma/nic_accumulates.hpp"
#include "rma/nic_locks.hpp"
#include "rma/origin.hpp"
#include "rma/target.hpp"

#include <memory>
#include <mutex>

namespace moor::rma {

// The target arguments of a one-sided call.
struct TargetBuffer {
    Rank rank;
    Count displacement;
    Count count;
    const datatype::Layout& layout;

    Bytes size() const { return count * layout.size(); }
};

// A call in the wrong epoch throws a Fault, as does an operation that is out of range. In a dynamic window
// only the target can check the range, so the call that completes the operation throws.
class Window {
public:
    // The constructor and `close` are collective. Close all epochs before `close`, and call it before
    // destruction.
    Window(comm::Comm comm, const WindowArgs& args);
    void close();
    void require_no_epoch() const;

    const comm::Comm& comm() const { return comm_; }
    Flavour flavour() const { return flavour_; }
    const Segment& segment(Rank rank) const { return segments_[rank]; }
    RegionSet& regions() { return regions_; }
    NicUse nic_use() const
    {
        return nic_accumulates_ ? NicUse::accumulates : nic_ ? NicUse::locks : NicUse::none;
    }

    // Local. It moves all members' locks and accumulates to the CPUs, as the repair of a path does.
    void stop_using_nic();

    // Whether this rank must make progress, until `close`, for other ranks' operations to complete.
    bool needs_progress() const { return target_.has_value(); }

    // False lets this rank's accumulates to one location overtake each other.
    void set_ordered(bool is_ordered);

    // Operations. The source buffer must not be longer than the destination.

    void put(const Buffer& from, const TargetBuffer& to, CompletionCounter* counter)
    {
        const TargetRange range = check_access(to, from.size);
        if (is_direct(to.rank)) [[likely]] {
            copy_buffer(memory_at(range, to.count), from, range.size);
        } else {
            origin_.put(range, from, counter);
        }
    }

    void get(const Buffer& into, const TargetBuffer& from, CompletionCounter* counter)
    {
        const TargetRange range = check_access(from, from.size());
        if (is_direct(from.rank)) [[likely]] {
            copy_buffer(into, memory_at(range, from.count), range.size);
        } else {
            origin_.get(range, into, counter);
        }
    }

    void accumulate(const AccumulateOp& op, const Buffer& operand, const Buffer* old_values,
                    const TargetBuffer& to, CompletionCounter* counter)
    {
        const TargetRange range = check_access(to, old_values != nullptr ? to.size() : operand.size);
        if (nic_accumulates_) [[unlikely]] {
            accumulate_by_nic(range, op, operand, old_values, counter);
        } else {
            accumulate_by_cpu(range, op, operand, old_values, to.count, counter);
        }
    }

    void compare_and_swap(const void* value, const void* expected, void* old_value, const TargetBuffer& to);

    // Active-target epochs. `is_checked` is false with MPI_MODE_NOCHECK.

    void fence(bool opens_epoch);
    void post(const std::vector<Rank>& origins, bool is_checked);
    void start(std::vector<Rank> targets, bool is_checked);
    void complete();
    bool try_end_exposure();
    void end_exposure();

    // Passive-target epochs.

    void lock(Rank rank, LockKind kind, bool is_checked);
    void unlock(Rank rank);
    void lock_all(bool is_checked);
    void unlock_all();

    void flush(Rank rank, Completion completion)
    {
        if (target_states_[rank] < TargetState::unchecked && access_epoch_ != AccessEpoch::all_locked)
            [[unlikely]] {
            throw_not_locked(rank);
        }
        if (!is_direct(rank) || nic_accumulates_) [[unlikely]] {
            complete_remotely(rank, completion);
        }
        synchronize();
    }

    void flush_all(Completion completion);

    // A memory barrier. Programs spin on MPI_Win_sync and flushes, so this also makes progress periodically.
    void synchronize()
    {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (++synchronizations_ % synchronizations_per_poll == 0) [[unlikely]] {
            poll();
        }
    }

private:
    static constexpr unsigned synchronizations_per_poll = 64;

    enum class AccessEpoch : std::uint8_t { none, fenced, started, locked, all_locked };

    // This rank's right to access one target. The values from `unchecked` on belong to passive-target epochs.
    enum class TargetState : std::uint8_t {
        none,
        acquiring,
        started,
        unchecked,
        shared,
        exclusive,
        shared_bypass,
    };

    bool is_direct(Rank rank) const { return segments_[rank].locks != nullptr; }

    TargetRange check_access(const TargetBuffer& to, Bytes size)
    {
        if (target_states_[to.rank] <= TargetState::acquiring && access_epoch_ != AccessEpoch::fenced)
            [[unlikely]] {
            open_access(to.rank);
        }
        const Segment& segment = segments_[to.rank];
        Bytes offset = 0;
        const bool has_overflowed = __builtin_mul_overflow(to.displacement, segment.disp_unit, &offset);
        if (has_overflowed || !to.layout.is_element() || offset < 0 ||
            offset > segment.size - to.count * to.layout.extent()) [[unlikely]] {
            check_range(to, has_overflowed);
        }
        return {to.rank, offset, to.layout, size};
    }

    Buffer memory_at(const TargetRange& range, Count count) const
    {
        return range.layout.buffer(datatype::displace(segments_[range.rank].base, range.offset), count);
    }

    void accumulate_by_cpu(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                           const Buffer* old_values, Count count, CompletionCounter* counter)
    {
        if (!is_direct(range.rank)) [[unlikely]] {
            origin_.accumulate(range, op, operand, old_values, counter);
            return;
        }
        const Buffer memory = memory_at(range, count);
        const std::lock_guard guard(segments_[range.rank].locks->accumulate);
        if (old_values != nullptr) {
            copy_buffer(*old_values, memory, range.size);
        }
        apply(op, operand, memory);
    }

    // window.cpp
    void accumulate_by_nic(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                           const Buffer* old_values, CompletionCounter* counter);
    void accumulate_from_host(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                              const Buffer* old_values, CompletionCounter* counter);
    void compare_and_swap_from_host(const void* value, const void* expected, void* old_value,
                                    const TargetBuffer& to);
    void check_range(const TargetBuffer& to, bool has_overflowed) const;
    void poll();
    void complete_remotely(Rank rank, Completion completion);

    // epochs.cpp
    void open_epoch(AccessEpoch epoch);
    void open_access(Rank rank);
    void require_no_access(AccessEpoch allowed = AccessEpoch::none) const;
    void require_no_exposure() const;
    [[noreturn]] static void throw_not_locked(Rank rank);
    void acquire(Rank rank, LockKind kind);
    void acquire_by_cpu(Rank rank, LockKind kind);
    void start_release(Rank rank);
    void wake_remote_waiters(Rank rank);

    comm::Comm comm_;
    Flavour flavour_;
    os::Mapping memory_;
    std::vector<Segment> segments_;
    RegionSet regions_{nullptr};
    comm::AsyncMessages messages_{comm_};
    Origin origin_{messages_};
    std::optional<Target> target_; // only if some rank does not map this rank's segment

    // Null unless the window began by using the NIC for these.
    std::unique_ptr<NicAtomics> nic_;
    std::unique_ptr<NicLocks> nic_locks_;
    std::unique_ptr<NicAccumulates> nic_accumulates_;

    AccessEpoch access_epoch_ = AccessEpoch::none;
    bool follows_fence_ = false; // the next operation opens a fence epoch
    std::vector<TargetState> target_states_;
    Rank locks_held_ = 0;
    std::vector<Rank> started_;
    std::optional<Rank> uncompleted_origins_; // during an exposure epoch
    unsigned synchronizations_ = 0;
};

} // namespace moor::rma
