// The calls that open, close and flush a window's epochs.
#include "mpi/generated/window.hpp"
#include "mpi/object/window.hpp"

namespace moor::mpi {
namespace {

// Validates `assertion`, and returns whether it lacks MPI_MODE_NOCHECK.
bool read_assertion(int assertion, int allowed)
{
    if ((assertion & ~allowed) != 0) {
        reject(MPI_ERR_ASSERT, "assert is {}, which has a mode that this call does not take", assertion);
    }
    return (assertion & MPI_MODE_NOCHECK) == 0;
}

std::vector<Rank> ranks_in_window(const Group& group, const Window& win)
{
    std::vector<Rank> ranks;
    for (Rank member = 0; member < group.members->size(); member++) {
        const auto rank = win.core.comm().local_group()->rank_of(group.members->peer(member));
        if (!rank) {
            reject(MPI_ERR_GROUP, "rank {} of group is not in the window's group", member);
        }
        ranks.push_back(*rank);
    }
    return ranks;
}

} // namespace

void call::win_fence(int assertion, Window& win)
{
    read_assertion(assertion, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
    win.core.fence((assertion & MPI_MODE_NOSUCCEED) == 0);
}

void call::win_post(Group& group, int assertion, Window& win)
{
    const bool is_checked = read_assertion(assertion, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    win.core.post(ranks_in_window(group, win), is_checked);
}

void call::win_start(Group& group, int assertion, Window& win)
{
    const bool is_checked = read_assertion(assertion, MPI_MODE_NOCHECK);
    win.core.start(ranks_in_window(group, win), is_checked);
}

void call::win_complete(Window& win)
{
    win.core.complete();
}

void call::win_wait(Window& win)
{
    win.core.end_exposure();
}

void call::win_test(Window& win, int& flag)
{
    flag = win.core.try_end_exposure() ? 1 : 0;
}

void call::win_lock(int lock_type, int rank, int assertion, Window& win)
{
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE) {
        reject(MPI_ERR_LOCKTYPE, "lock_type is {}, which is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE",
               lock_type);
    }
    const bool is_checked = read_assertion(assertion, MPI_MODE_NOCHECK);
    if (win.is_target("rank", rank)) {
        win.core.lock(rank, lock_type == MPI_LOCK_SHARED ? rma::LockKind::shared : rma::LockKind::exclusive,
                      is_checked);
    }
}

void call::win_unlock(int rank, Window& win)
{
    if (win.is_target("rank", rank)) {
        win.core.unlock(rank);
    }
}

void call::win_lock_all(int assertion, Window& win)
{
    win.core.lock_all(read_assertion(assertion, MPI_MODE_NOCHECK));
}

void call::win_unlock_all(Window& win)
{
    win.core.unlock_all();
}

void call::win_flush_all(Window& win)
{
    win.core.flush_all(rma::Completion::remote);
}

void call::win_flush_local_all(Window& win)
{
    win.core.flush_all(rma::Completion::local);
}

void call::win_sync(Window& win)
{
    win.core.synchronize();
}

} // namespace moor::mpi
