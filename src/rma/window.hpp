// A window as one rank sees it: its epochs, and accesses by plain loads and stores or else by the courier.
#pragma once

#include "rma/create.hpp"
#include "rma/origin.hpp"
#include "rma/target.hpp"

#include <mutex>

namespace moor::rma {

// Items in a target's window, as the program names them.
struct TargetBuffer {
    Rank rank;
    Count displacement;
    Count count;
    const datatype::Layout& layout;

    Bytes size() const { return count * layout.size(); }
};

// Every call throws a Fault if it is in the wrong epoch, and an access also if it would leave the window.
// Only the target can tell that of attached memory, so then the call that completes the access throws.
class Window {
public:
    // Both are collective. It may be destroyed only after `close`, which needs every epoch closed.
    Window(comm::Comm team, const WindowArgs& wish);
    void close();
    void require_no_epoch() const;

    const comm::Comm& comm() const { return team_; }
    Flavour flavour() const { return flavour_; }
    const Segment& segment(Rank rank) const { return parts_[rank]; }
    RegionSet& regions() { return exposure_; }

    // Accesses. The stream that is read is no longer than the one that is written.

    void put(const Buffer& from, const TargetBuffer& to, CompletionCounter* tally)
    {
        const Place place = admit(to, from.size);
        if (is_direct(to.rank)) [[likely]] {
            copy_stream(memory_at(to, place), from, place.size);
        } else {
            courier_.write(place, from, tally);
        }
    }

    void get(const Buffer& into, const TargetBuffer& from, CompletionCounter* tally)
    {
        const Place place = admit(from, from.size());
        if (is_direct(from.rank)) [[likely]] {
            copy_stream(into, memory_at(from, place), place.size);
        } else {
            courier_.read(place, into, tally);
        }
    }

    void accumulate(const AccumulateOp& update, const Buffer& operand, const Buffer* old_values,
                    const TargetBuffer& to, CompletionCounter* tally)
    {
        const Place place = admit(to, old_values != nullptr ? to.size() : operand.size);
        if (!is_direct(to.rank)) [[unlikely]] {
            courier_.update(place, update, operand, old_values, tally);
            return;
        }
        const Buffer memory = memory_at(to, place);
        const std::lock_guard guard(parts_[to.rank].locks->latch);
        if (old_values != nullptr) {
            copy_stream(*old_values, memory, place.size);
        }
        apply(update, operand, memory);
    }

    void compare_and_swap(const void* value, const void* expected, void* old_value, const TargetBuffer& to);

    // Active-target epochs. `is_checked` is false where the program has promised that the other side is
    // ready.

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
        if (holds_[rank] < Hold::unchecked && access_ != Access::all_locked) [[unlikely]] {
            refuse_unlocked(rank);
        }
        if (!is_direct(rank)) [[unlikely]] {
            complete_remotely(rank, completion);
        }
        synchronize();
    }

    void flush_all(Completion completion);
    void require_passive_epoch() const;

    // Orders this rank's loads and stores. Programs spin on this, so now and then it makes progress.
    void synchronize()
    {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (++synchronizations_ % synchronizations_per_poll == 0) [[unlikely]] {
            poll();
        }
    }

private:
    static constexpr unsigned synchronizations_per_poll = 64;

    enum class Access : std::uint8_t { none, fenced, started, locked, all_locked };

    // What entitles this rank to a target. From `unchecked` on, the epoch is passive.
    enum class Hold : std::uint8_t { none, claiming, started, unchecked, shared, exclusive, overtaking };

    bool is_direct(Rank rank) const { return parts_[rank].locks != nullptr; }

    Place admit(const TargetBuffer& to, Bytes size)
    {
        if (holds_[to.rank] <= Hold::claiming && access_ != Access::fenced) [[unlikely]] {
            open_access(to.rank);
        }
        const Segment& part = parts_[to.rank];
        Bytes origin = 0;
        const bool is_huge = __builtin_mul_overflow(to.displacement, part.disp_unit, &origin);
        if (is_huge || !to.layout.is_element() || origin < 0 ||
            origin > part.size - to.count * to.layout.extent()) [[unlikely]] {
            check_range(to, is_huge);
        }
        return {to.rank, origin, to.layout, size};
    }

    Buffer memory_at(const TargetBuffer& to, const Place& place) const
    {
        return to.layout.buffer(datatype::displace(parts_[to.rank].base, place.origin), to.count);
    }

    // window.cpp
    void check_range(const TargetBuffer& to, bool is_huge) const;
    void poll();
    void complete_remotely(Rank rank, Completion completion);

    // epochs.cpp
    void open_epoch(Access access);
    void open_access(Rank rank);
    void require_no_access(Access allowed = Access::none) const;
    void require_no_exposure() const;
    [[noreturn]] static void refuse_unlocked(Rank rank);
    void acquire(Rank rank, LockKind kind);
    void release(Rank rank);
    void pass_lock_on(Rank rank);

    comm::Comm team_;
    Flavour flavour_;
    os::Mapping memory_;
    std::vector<Segment> parts_;
    RegionSet exposure_{nullptr};
    comm::AsyncMessages mail_{team_};
    Origin courier_{mail_};
    std::optional<Target> server_; // only if some rank cannot reach this one's part

    Access access_ = Access::none;
    bool follows_fence_ = false; // the last fence opens an epoch if an access comes
    std::vector<Hold> holds_;
    Rank locks_held_ = 0;
    std::vector<Rank> started_;
    std::optional<Rank> uncompleted_origins_; // during an exposure epoch
    unsigned synchronizations_ = 0;
};

} // namespace moor::rma
