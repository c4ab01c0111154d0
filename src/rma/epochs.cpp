// Opening and closing a window's epochs. An epoch is closed even if one of its accesses turns out to have
// failed.
#include "engine/engine.hpp"
#include "rma/fault.hpp"
#include "rma/window.hpp"

namespace moor::rma {
namespace {

constexpr Duration longest_deferral = std::chrono::milliseconds(250);
constexpr Duration deferral_step = std::chrono::microseconds(200);

} // namespace

void Window::require_no_access(Access allowed) const
{
    if (access_ == Access::none || access_ == allowed) {
        return;
    }
    const char* closer = access_ == Access::fenced    ? "MPI_Win_fence"
                         : access_ == Access::started ? "MPI_Win_complete"
                         : access_ == Access::locked  ? "MPI_Win_unlock"
                                                      : "MPI_Win_unlock_all";
    refuse(Fault::Kind::epoch, "an access epoch is open\n  try: {} first", closer);
}

void Window::require_no_exposure() const
{
    if (uncompleted_origins_) {
        refuse(Fault::Kind::epoch, "an exposure epoch is open\n  try: MPI_Win_wait first");
    }
}

void Window::require_no_epoch() const
{
    require_no_access();
    require_no_exposure();
}

void Window::require_passive_epoch() const
{
    if (access_ != Access::locked && access_ != Access::all_locked) {
        refuse(Fault::Kind::epoch, "the window is not locked\n  try: MPI_Win_lock or MPI_Win_lock_all first");
    }
}

void Window::open_epoch(Access access)
{
    access_ = access;
    follows_fence_ = false;
}

void Window::refuse_unlocked(Rank rank)
{
    refuse(Fault::Kind::epoch, "rank {} is not locked\n  try: MPI_Win_lock first", rank);
}

// For the first access of a fence epoch, and the first to each distant target after MPI_Win_lock_all.
void Window::open_access(Rank rank)
{
    if (access_ == Access::none && follows_fence_) {
        access_ = Access::fenced;
    } else if (access_ == Access::none) {
        refuse(Fault::Kind::epoch, "no access epoch is open\n  try: MPI_Win_fence, MPI_Win_start, "
                                   "MPI_Win_lock or MPI_Win_lock_all first");
    } else if (access_ == Access::started) {
        refuse(Fault::Kind::epoch, "rank {} is not in the group that MPI_Win_start was given", rank);
    } else if (holds_[rank] == Hold::claiming) {
        team_.engine().wait_until([&] { return holds_[rank] != Hold::claiming; }); // by another thread
    } else if (access_ == Access::all_locked) {
        acquire(rank, LockKind::deferring);
    } else {
        refuse_unlocked(rank);
    }
}

void Window::fence(bool opens_epoch)
{
    require_no_access(Access::fenced);
    require_no_exposure();
    courier_.complete(Origin::every_target, Completion::remote);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    meet(team_);
    access_ = Access::none;
    follows_fence_ = opens_epoch;
    courier_.check();
}

void Window::post(const std::vector<Rank>& origins, bool is_checked)
{
    require_no_exposure();
    uncompleted_origins_ = static_cast<Rank>(origins.size());
    for (const Rank origin : origins) {
        mail_.receive(origin, protocol::complete_tag, {}, [this](Bytes) { --*uncompleted_origins_; });
        if (is_checked) {
            mail_.send_copy(origin, protocol::post_tag, {});
        }
    }
}

void Window::start(std::vector<Rank> targets, bool is_checked)
{
    require_no_access();
    open_epoch(Access::started);
    started_ = std::move(targets);
    Rank unready = 0;
    for (const Rank target : started_) {
        holds_[target] = Hold::started;
        if (is_checked) {
            unready++;
            mail_.receive(target, protocol::post_tag, {}, [&unready](Bytes) { unready--; });
        }
    }
    team_.engine().wait_until([&] { return unready == 0; });
}

void Window::complete()
{
    if (access_ != Access::started) {
        refuse(Fault::Kind::epoch, "MPI_Win_start has not been called");
    }
    courier_.complete(Origin::every_target, Completion::remote);
    for (const Rank target : started_) {
        holds_[target] = Hold::none;
    }
    mail_.tell(started_, protocol::complete_tag);
    access_ = Access::none;
    courier_.check();
}

bool Window::try_end_exposure()
{
    if (!uncompleted_origins_) {
        refuse(Fault::Kind::epoch, "MPI_Win_post has not been called");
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
        team_.engine().wait_until([&] { return uncompleted_origins_.value_or(0) == 0; });
    }
}

void Window::acquire(Rank rank, LockKind kind)
{
    holds_[rank] = Hold::claiming;
    if (Control* control = parts_[rank].locks) {
        if (kind == LockKind::deferring && control->lock.has_queue()) {
            const Instant deadline = Clock::now() + longest_deferral;
            team_.engine().wait_until([&] { return !control->lock.has_queue() || Clock::now() >= deadline; });
        }
        const EpochLock::Claim claim = control->lock.claim(kind);
        team_.engine().wait_until([&] { return control->lock.try_take(claim); });
        pass_lock_on(rank);
    } else {
        const Instant deadline = Clock::now() + longest_deferral;
        while (!courier_.lock(rank, kind)) {
            const Instant next_try = Clock::now() + deferral_step;
            team_.engine().wait_until([&] { return Clock::now() >= next_try; });
            kind = next_try < deadline ? kind : LockKind::overtaking;
        }
    }
    holds_[rank] = kind == LockKind::shared      ? Hold::shared
                   : kind == LockKind::exclusive ? Hold::exclusive
                                                 : Hold::overtaking;
}

void Window::release(Rank rank)
{
    const Hold hold = std::exchange(holds_[rank], Hold::none);
    const LockKind kind = hold == Hold::exclusive ? LockKind::exclusive : LockKind::shared;
    if (hold <= Hold::unchecked) {
        courier_.complete(rank, Completion::remote);
    } else if (Control* control = parts_[rank].locks) {
        control->lock.release(kind);
        pass_lock_on(rank);
    } else {
        courier_.unlock(rank, kind);
    }
}

// The owner's server cannot watch the lock, so whoever changes it tells the server if that has claims.
void Window::pass_lock_on(Rank rank)
{
    if (parts_[rank].locks->lock.deputized == 0) {
        return;
    }
    rank == team_.rank() ? server_->grant_locks() : courier_.nudge(rank);
}

void Window::lock(Rank rank, LockKind kind, bool is_checked)
{
    require_no_access(Access::locked);
    if (holds_[rank] != Hold::none) {
        refuse(Fault::Kind::epoch, "rank {} is locked already", rank);
    }
    if (rank == team_.rank()) {
        require_no_exposure();
    }
    open_epoch(Access::locked);
    locks_held_++;
    if (is_checked) {
        acquire(rank, kind == LockKind::shared && locks_held_ > 1 ? LockKind::overtaking : kind);
    } else {
        holds_[rank] = Hold::unchecked;
    }
}

void Window::unlock(Rank rank)
{
    if (access_ != Access::locked || holds_[rank] < Hold::unchecked) {
        refuse(Fault::Kind::epoch, "rank {} has not been locked with MPI_Win_lock", rank);
    }
    release(rank);
    if (--locks_held_ == 0) {
        access_ = Access::none;
    }
    synchronize();
    courier_.check();
}

// A distant target is locked when it is first accessed, so the cost follows the targets that are used.
void Window::lock_all(bool is_checked)
{
    require_no_access();
    open_epoch(Access::all_locked);
    for (Rank rank = 0; rank < team_.size(); rank++) {
        if (!is_checked) {
            holds_[rank] = Hold::unchecked;
        } else if (is_direct(rank)) {
            acquire(rank, LockKind::deferring);
        }
    }
}

void Window::unlock_all()
{
    if (access_ != Access::all_locked) {
        refuse(Fault::Kind::epoch, "MPI_Win_lock_all has not been called");
    }
    courier_.complete(Origin::every_target, Completion::remote);
    for (Rank rank = 0; rank < team_.size(); rank++) {
        release(rank);
    }
    access_ = Access::none;
    synchronize();
    courier_.check();
}

void Window::flush_all(Completion completion)
{
    require_passive_epoch();
    complete_remotely(Origin::every_target, completion);
    synchronize();
}

} // namespace moor::rma
