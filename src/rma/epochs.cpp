// Opening and closing a window's epochs. An epoch is closed even if one of its operations has failed.
#include "engine/engine.hpp"
#include "rma/fault.hpp"
#include "rma/window.hpp"

namespace moor::rma {
namespace {

constexpr Duration retry_interval = std::chrono::microseconds(200);

} // namespace

void Window::require_no_access(AccessEpoch allowed) const
{
    if (access_epoch_ == AccessEpoch::none || access_epoch_ == allowed) {
        return;
    }
    const char* closing_call = access_epoch_ == AccessEpoch::fenced    ? "MPI_Win_fence"
                               : access_epoch_ == AccessEpoch::started ? "MPI_Win_complete"
                               : access_epoch_ == AccessEpoch::locked  ? "MPI_Win_unlock"
                                                                       : "MPI_Win_unlock_all";
    throw_fault(Fault::Kind::epoch, "an access epoch is open\n  try: {} first", closing_call);
}

void Window::require_no_exposure() const
{
    if (uncompleted_origins_) {
        throw_fault(Fault::Kind::epoch, "an exposure epoch is open\n  try: MPI_Win_wait first");
    }
}

void Window::require_no_epoch() const
{
    require_no_access();
    require_no_exposure();
}

void Window::open_epoch(AccessEpoch epoch)
{
    access_epoch_ = epoch;
    follows_fence_ = false;
}

void Window::throw_not_locked(Rank rank)
{
    throw_fault(Fault::Kind::epoch, "rank {} is not locked\n  try: MPI_Win_lock first", rank);
}

// Runs for the first operation of a fence epoch, and for the first to each unmapped target after
// MPI_Win_lock_all.
void Window::open_access(Rank rank)
{
    if (access_epoch_ == AccessEpoch::none && follows_fence_) {
        access_epoch_ = AccessEpoch::fenced;
    } else if (access_epoch_ == AccessEpoch::none) {
        throw_fault(Fault::Kind::epoch, "no access epoch is open\n  try: MPI_Win_fence, MPI_Win_start, "
                                        "MPI_Win_lock or MPI_Win_lock_all first");
    } else if (access_epoch_ == AccessEpoch::started) {
        throw_fault(Fault::Kind::epoch, "rank {} is not in the group that MPI_Win_start was given", rank);
    } else if (target_states_[rank] == TargetState::acquiring) {
        comm_.engine().wait_until(
            [&] { return target_states_[rank] != TargetState::acquiring; }); // another thread is acquiring it
    } else if (access_epoch_ == AccessEpoch::all_locked) {
        acquire(rank, LockKind::shared_deferred);
    } else {
        throw_not_locked(rank);
    }
}

void Window::fence(bool opens_epoch)
{
    require_no_access(AccessEpoch::fenced);
    require_no_exposure();
    origin_.complete(Origin::all_targets, Completion::remote);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    barrier(comm_);
    access_epoch_ = AccessEpoch::none;
    follows_fence_ = opens_epoch;
    origin_.check_errors();
}

void Window::post(const std::vector<Rank>& origins, bool is_checked)
{
    require_no_exposure();
    uncompleted_origins_ = static_cast<Rank>(origins.size());
    for (const Rank origin : origins) {
        messages_.receive(origin, protocol::complete_tag, {}, [this](Bytes) { --*uncompleted_origins_; });
        if (is_checked) {
            messages_.send_copy(origin, protocol::post_tag, {});
        }
    }
}

void Window::start(std::vector<Rank> targets, bool is_checked)
{
    require_no_access();
    open_epoch(AccessEpoch::started);
    started_ = std::move(targets);
    Rank unready = 0;
    for (const Rank target : started_) {
        target_states_[target] = TargetState::started;
        if (is_checked) {
            unready++;
            messages_.receive(target, protocol::post_tag, {}, [&unready](Bytes) { unready--; });
        }
    }
    comm_.engine().wait_until([&] { return unready == 0; });
}

void Window::complete()
{
    if (access_epoch_ != AccessEpoch::started) {
        throw_fault(Fault::Kind::epoch, "MPI_Win_start has not been called");
    }
    origin_.complete(Origin::all_targets, Completion::remote);
    for (const Rank target : started_) {
        target_states_[target] = TargetState::none;
    }
    messages_.notify(started_, protocol::complete_tag);
    access_epoch_ = AccessEpoch::none;
    origin_.check_errors();
}

bool Window::try_end_exposure()
{
    if (!uncompleted_origins_) {
        throw_fault(Fault::Kind::epoch, "MPI_Win_post has not been called");
    }
    poll();
    if (uncompleted_origins_ != 0) {
        return false;
    }
    uncompleted_origins_.reset();
    return true;
}

void Window::end_exposure()
{
    while (!try_end_exposure()) {
        comm_.engine().wait_until([&] { return uncompleted_origins_.value_or(0) == 0; });
    }
}

void Window::acquire(Rank rank, LockKind kind)
{
    target_states_[rank] = TargetState::acquiring;
    if (!nic_locks_ || !nic_locks_->try_acquire(rank, kind)) {
        acquire_by_cpu(rank, kind);
    }
    target_states_[rank] = kind == LockKind::shared      ? TargetState::shared
                           : kind == LockKind::exclusive ? TargetState::exclusive
                                                         : TargetState::shared_bypass;
}

void Window::acquire_by_cpu(Rank rank, LockKind kind)
{
    if (SegmentLocks* locks = segments_[rank].locks) {
        if (kind == LockKind::shared_deferred && locks->epoch.has_queue()) {
            const Instant deadline = Clock::now() + max_deferral;
            comm_.engine().wait_until([&] { return !locks->epoch.has_queue() || Clock::now() >= deadline; });
        }
        const EpochLock::Request request = locks->epoch.request(kind);
        comm_.engine().wait_until([&] { return locks->epoch.try_acquire(request); });
        wake_remote_waiters(rank);
    } else {
        const Instant deadline = Clock::now() + max_deferral;
        while (!origin_.lock(rank, kind)) {
            const Instant next_try = Clock::now() + retry_interval;
            comm_.engine().wait_until([&] { return Clock::now() >= next_try; });
            kind = next_try < deadline ? kind : LockKind::shared_bypass;
        }
    }
}

// The caller must then wait for the remote completion of the target's operations.
void Window::start_release(Rank rank)
{
    const TargetState state = std::exchange(target_states_[rank], TargetState::none);
    const LockKind kind = state == TargetState::exclusive ? LockKind::exclusive : LockKind::shared;
    if (state <= TargetState::unchecked) {
        return;
    }
    if (nic_locks_ && (nic_->is_active() || is_direct(rank))) [[unlikely]] {
        origin_.complete(rank, Completion::remote);
        if (nic_locks_->try_release(rank)) {
            return;
        }
    }
    if (SegmentLocks* locks = segments_[rank].locks) {
        locks->epoch.release(kind);
        wake_remote_waiters(rank);
    } else {
        origin_.start_unlock(rank, kind);
    }
}

// The owner's Target does not poll the lock. A rank that changes the lock must notify the Target if that has
// queued requests.
void Window::wake_remote_waiters(Rank rank)
{
    if (segments_[rank].locks->epoch.remote_waiters == 0) {
        return;
    }
    rank == comm_.rank() ? target_->grant_locks() : origin_.notify_lock_changed(rank);
}

void Window::lock(Rank rank, LockKind kind, bool is_checked)
{
    require_no_access(AccessEpoch::locked);
    if (target_states_[rank] != TargetState::none) {
        throw_fault(Fault::Kind::epoch, "rank {} is locked already", rank);
    }
    if (rank == comm_.rank()) {
        require_no_exposure();
    }
    open_epoch(AccessEpoch::locked);
    locks_held_++;
    if (is_checked) {
        acquire(rank, kind == LockKind::shared && locks_held_ > 1 ? LockKind::shared_bypass : kind);
    } else {
        target_states_[rank] = TargetState::unchecked;
    }
}

void Window::unlock(Rank rank)
{
    if (access_epoch_ != AccessEpoch::locked || target_states_[rank] < TargetState::unchecked) {
        throw_fault(Fault::Kind::epoch, "rank {} has not been locked with MPI_Win_lock", rank);
    }
    start_release(rank);
    if (!is_direct(rank) || nic_accumulates_) {
        origin_.complete(rank, Completion::remote);
    }
    if (--locks_held_ == 0) {
        access_epoch_ = AccessEpoch::none;
    }
    synchronize();
    origin_.check_errors();
}

// An unmapped target is locked on its first access, so the cost grows only with the targets in use.
void Window::lock_all(bool is_checked)
{
    require_no_access();
    open_epoch(AccessEpoch::all_locked);
    for (Rank rank = 0; rank < comm_.size(); rank++) {
        if (!is_checked) {
            target_states_[rank] = TargetState::unchecked;
        } else if (is_direct(rank)) {
            acquire(rank, LockKind::shared_deferred);
        }
    }
}

void Window::unlock_all()
{
    if (access_epoch_ != AccessEpoch::all_locked) {
        throw_fault(Fault::Kind::epoch, "MPI_Win_lock_all has not been called");
    }
    if (nic_) { // an unlock by the NIC cannot follow its operations, so complete them all at once
        origin_.complete(Origin::all_targets, Completion::remote);
    }
    for (Rank rank = 0; rank < comm_.size(); rank++) {
        start_release(rank);
    }
    origin_.complete(Origin::all_targets, Completion::remote);
    access_epoch_ = AccessEpoch::none;
    synchronize();
    origin_.check_errors();
}

void Window::flush_all(Completion completion)
{
    if (access_epoch_ != AccessEpoch::locked && access_epoch_ != AccessEpoch::all_locked) {
        throw_fault(Fault::Kind::epoch,
                    "the window is not locked\n  try: MPI_Win_lock or MPI_Win_lock_all first");
    }
    complete_remotely(Origin::all_targets, completion);
    synchronize();
}

} // namespace moor::rma
