// ranks: 2
/* What other threads may do while the main one is in a call. The session comes last, as it changes the lock.
 */
#define THREAD_LEVEL MPI_THREAD_FUNNELED
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int is_finished;

static void check_own_info(MPI_Info info, const char* text)
{
    char found[8];
    int length = sizeof found;
    int flag;
    MPI_Info_set(info, "owner", text);
    MPI_Info_get_string(info, "owner", &length, found, &flag);
    EXPECT_TEXT(found, text);
    MPI_Info_free(&info);
}

/* In its pauses the main thread comes to think itself alone again. */
static void* make_infos(void* unused)
{
    for (int round = 0; round < 20000; round++) {
        MPI_Info info;
        MPI_Info_create(&info);
        check_own_info(info, "other");
        if (round % 1000 == 0) {
            usleep(2000);
        }
    }
    is_finished = 1;
    return unused;
}

CASE(the_calls_that_are_always_thread_safe_are_so_beside_the_main_threads)
{
    pthread_t thread;
    pthread_create(&thread, NULL, make_infos, NULL);
    while (!is_finished) {
        MPI_Info info;
        MPI_Comm_get_info(MPI_COMM_WORLD, &info);
        check_own_info(info, "main");
    }
    pthread_join(thread, NULL);
}

static void swap_numbers(MPI_Comm comm, int first)
{
    for (int number = first; number < first + 300; number++) {
        int theirs = -1;
        MPI_Sendrecv(&number, 1, MPI_INT, 1 - rank, 0, &theirs, 1, MPI_INT, 1 - rank, 0, comm,
                     MPI_STATUS_IGNORE);
        EXPECT_EQUAL(theirs, number);
    }
}

static void* work_in_session(void* unused)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    usleep(rank == 0 ? 20000 : 0);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "beside", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    for (int round = 0; round < 5; round++) {
        swap_numbers(comm, 1000 * round);
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return unused;
}

/* Rank 0's main thread is in one barrier from before the session opens until its messages have gone. */
CASE(another_thread_may_open_and_use_a_session_during_a_call)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work_in_session, NULL);
    if (rank == 1) {
        pthread_join(thread, NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    swap_numbers(MPI_COMM_WORLD, 0);
    if (rank == 0) {
        pthread_join(thread, NULL);
    }
}
