// ranks: 2
#include "background.h"
#include "messages.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

CASE(the_programs_signal_dispositions_are_untouched)
{
    const int signals[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGCHLD, SIGUSR1};
    for (int index = 0; index < LENGTH(signals); index++) {
        struct sigaction action;
        sigaction(signals[index], NULL, &action);
        const int is_the_sanitizers = IS_SANITIZED && (signals[index] == SIGSEGV || signals[index] == SIGBUS);
        EXPECT(is_the_sanitizers || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

CASE(a_waiting_rank_uses_less_than_a_twentieth_of_a_core_once_it_has_polled_for_a_second)
{
    if (rank == 0) {
        sleep(2);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else {
        const double before = cpu_seconds();
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        const double used = cpu_seconds() - before;
        if (used > 1.1 + 2 * 0.05 && !IS_SANITIZED) {
            FAIL("it used %.3f s", used);
        }
    }
}

/* Last first, with and without a wildcard. A search through a list would take 10^10 steps. */
CASE(a_hundred_thousand_receives_or_messages_may_wait)
{
    enum { MANY = 100000 };
    static int values[MANY];
    static MPI_Request requests[MANY];
    for (int tag = 0; tag < MANY; tag++) {
        MPI_Irecv(&values[tag], 1, MPI_INT, tag % 2 ? MPI_ANY_SOURCE : rank, tag, WORLD, &requests[tag]);
    }
    for (int tag = MANY - 1; tag >= 0; tag--) {
        MPI_Send(&tag, 1, MPI_INT, rank, tag, WORLD);
    }
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);

    for (int tag = 0; tag < MANY; tag++) {
        MPI_Isend(&values[tag], 1, MPI_INT, rank, tag, WORLD, &requests[tag]);
    }
    for (int tag = MANY - 1, value = -1; tag >= 0; tag--) {
        MPI_Recv(&value, 1, MPI_INT, tag % 2 ? MPI_ANY_SOURCE : rank, tag, WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(value, tag);
    }
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
}

CASE(only_a_window_that_needs_a_thread_has_one_and_it_rests)
{
    int* own;
    int cell = 0;
    MPI_Win win;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &own, &win);
    EXPECT_EQUAL(progress_threads(), getenv("MOOR_SHM") != NULL);
    MPI_Win_free(&win);

    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    EXPECT_EQUAL(progress_threads(), 1);
    const double before = cpu_seconds();
    sleep(1);
    EXPECT(cpu_seconds() - before < 0.25);
    MPI_Win_free(&win);
}

CASE(a_child_that_scribbles_and_exits_during_a_transfer_harms_neither_the_data_nor_the_job)
{
    int* out = filled(LARGE, 0);
    int* in = blank(LARGE);
    int status;
    MPI_Request requests[2];
    MPI_Irecv(in, LARGE, MPI_INT, PREVIOUS, 0, WORLD, &requests[0]);
    MPI_Isend(out, LARGE, MPI_INT, NEXT, 0, WORLD, &requests[1]);
    const pid_t child = fork();
    if (child == 0) {
        fill(out, LARGE, 1);
        fill(in, LARGE, 1);
        (IS_SANITIZED ? _exit : exit)(3);
    }
    waitpid(child, &status, 0);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 3);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_MESSAGE(in, LARGE, PREVIOUS, 0);
    free(out);
    free(in);
}
