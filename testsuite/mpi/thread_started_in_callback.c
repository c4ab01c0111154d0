// ranks: 3
// network ranks: 2
/* At MPI_THREAD_SINGLE the library takes no lock until it starts its own thread, which a window does. */
#include "files.h"

static MPI_Comm window_comm;
static MPI_Win win;
static int exposed;

static int create_window(MPI_Comm comm, int key, void* state, void* in, void* out, int* flag)
{
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    *flag = 0;
    return MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, window_comm, &win);
}

/* Rank 0 makes no call until rank 1 has added to its number, so the lock must have been left for the thread.
 */
CASE(a_call_goes_on_safely_after_its_callback_has_created_a_window)
{
    const int one = 1;
    int key;
    MPI_Comm copy;
    MPI_Request request;
    name_a_file();
    MPI_Comm_dup(MPI_COMM_WORLD, &window_comm);
    MPI_Comm_create_keyval(create_window, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    if (rank == 0) {
        while (unlink(path) != 0) {
            usleep(1000);
        }
    } else if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock(0, win);
        close(creat(path, 0600));
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    int sum = rank;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy);
    EXPECT_EQUAL(sum, size * (size - 1) / 2);
    MPI_Win_free(&win);
    EXPECT_EQUAL(exposed, rank == 0);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&window_comm);
    MPI_Comm_free_keyval(&key);
}
