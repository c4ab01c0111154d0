/* Passive-target accesses from rank 0 to an allocated window of rank 1, which waits in a barrier. */
#include "bench.h"

static double access_and_flush(long repeats, int is_atomic)
{
    const word one = 1;
    MPI_Win win;
    word* cell;
    MPI_Win_allocate(64, sizeof(word), MPI_INFO_NULL, WORLD, &cell, &win);
    MPI_Win_lock_all(0, win);
    *cell = 0;
    MPI_Win_sync(win);
    double t = start();
    for (word i = 1; i <= repeats && rank == 0; i++) {
        word old = i - 1;
        if (is_atomic) {
            old = -1;
            MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, 0, MPI_SUM, win);
        } else {
            MPI_Put(&i, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win);
        }
        MPI_Win_flush(1, win);
        CHECK(old == i - 1);
    }
    t = now() - t;
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
    CHECK(rank != 1 || *cell == repeats);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return t;
}

double put_flush(long repeats, size_t bytes)
{
    (void)bytes;
    return access_and_flush(repeats, 0);
}

double fetch_op(long repeats, size_t bytes)
{
    (void)bytes;
    return access_and_flush(repeats, 1);
}
