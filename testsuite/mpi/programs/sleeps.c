/* Counts how often a rank's threads go to sleep. Rank 0 keeps the others waiting. */
#define _GNU_SOURCE
#include "../harness.h"

#include <sys/resource.h>
#include <unistd.h>

/* A yield does not count. */
static long sleeps(int whose)
{
    struct rusage usage;
    getrusage(whose, &usage);
    return usage.ru_nvcsw;
}

CASE(an_oversubscribed_rank_sleeps_unless_it_is_told_to_poll)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const long before = sleeps(RUSAGE_THREAD);
    usleep(rank == 0 ? 200000 : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    const long count = sleeps(RUSAGE_THREAD) - before;
    if (rank != 0 && (count > 5) == (getenv("MOOR_BUSY_WAIT") != NULL)) {
        FAIL("it slept %ld times", count);
    }
}

/* To poll each millisecond, it would wake 500 times. */
CASE(an_idle_progress_thread_seldom_wakes_even_after_it_has_served)
{
    int cell = 0;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Put(&size, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_unlock(1 - rank, win);
    MPI_Barrier(MPI_COMM_WORLD);

    const long before = sleeps(RUSAGE_SELF);
    const double began = MPI_Wtime();
    usleep(500000);
    const double rate = (double)(sleeps(RUSAGE_SELF) - before) / (MPI_Wtime() - began);
    if (rate > 250) {
        FAIL("it woke %.0f times a second", rate);
    }
    MPI_Win_free(&win);
    EXPECT_EQUAL(cell, size);
}
