// ranks: 1 3
// network ranks: 2
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "messages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 30 };

static void (*current_task)(int thread);

static void* run_task(void* thread)
{
    current_task(*(int*)thread);
    return NULL;
}

static void in_threads(void (*task)(int thread))
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    current_task = task;
    for (int thread = 0; thread < THREADS; thread++) {
        numbers[thread] = thread;
        pthread_create(&threads[thread], NULL, run_task, &numbers[thread]);
    }
    for (int thread = 0; thread < THREADS; thread++) {
        pthread_join(threads[thread], NULL);
    }
}

static void ask_about_threads(int thread)
{
    int answer = thread;
    MPI_Query_thread(&answer);
    EXPECT_EQUAL(answer, MPI_THREAD_MULTIPLE);
    MPI_Is_thread_main(&answer);
    EXPECT(!answer);
}

CASE(other_threads_know_that_they_are_not_the_main_one)
{
    in_threads(ask_about_threads);
}

/* Even threads send, and each has an odd one at the next rank that receives. */
static void stream(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        const int count = round % 3 == 0 ? 40000 : round;
        int* data = thread % 2 == 0 ? filled(count, round) : blank(count);
        if (thread % 2 == 0) {
            (round % 2 == 0 ? MPI_Send : MPI_Ssend)(data, count, MPI_INT, NEXT, thread + 1, WORLD);
        } else {
            MPI_Recv(data, count, MPI_INT, PREVIOUS, thread, WORLD, MPI_STATUS_IGNORE);
            EXPECT_MESSAGE(data, count, PREVIOUS, round);
        }
        free(data);
    }
}

CASE(a_blocked_call_blocks_only_its_own_thread)
{
    in_threads(stream);
}

static atomic_int times_seen[THREADS * ROUNDS];

static void claim_whatever_comes(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        const int tag = thread * ROUNDS + round;
        int* out = filled(tag * 100, tag);
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(out, tag * 100, MPI_INT, NEXT, tag, WORLD, &request);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        int* in = blank(status.MPI_TAG * 100);
        MPI_Mrecv(in, status.MPI_TAG * 100, MPI_INT, &message, MPI_STATUS_IGNORE);
        EXPECT_MESSAGE(in, status.MPI_TAG * 100, PREVIOUS, status.MPI_TAG);
        times_seen[status.MPI_TAG]++;
        for (int done = 0; !done;) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        free(out);
        free(in);
    }
}

CASE(matched_probes_give_each_message_to_exactly_one_thread)
{
    in_threads(claim_whatever_comes);
    for (int tag = 0; tag < LENGTH(times_seen); tag++) {
        EXPECT_EQUAL(times_seen[tag], 1);
    }
}

static MPI_Request shared[2];

static void wait_or_wake(int thread)
{
    if (thread < 2) {
        int cancelled;
        MPI_Status status;
        MPI_Request copy = shared[thread];
        MPI_Wait(&copy, &status);
        MPI_Test_cancelled(&status, &cancelled);
        EXPECT_EQUAL(cancelled, thread);
    } else {
        usleep(50000); /* so that the others are likely to be asleep */
        thread == 2 ? MPI_Grequest_complete(shared[0]) : MPI_Cancel(&shared[1]);
    }
}

CASE(a_waiting_thread_wakes_when_another_completes_or_cancels_its_request)
{
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &shared[0]);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &shared[1]);
    in_threads(wait_or_wake);
}

enum { PARTITION = 5000 };
static int* partitioned_out;
static int* partitioned_in;

static void fill_and_await_a_partition(int thread)
{
    for (int index = thread * PARTITION; index < (thread + 1) * PARTITION; index++) {
        partitioned_out[index] = element(rank, 0, index);
    }
    MPI_Pready(thread, shared[0]);
    for (int arrived = 0; !arrived;) {
        MPI_Parrived(shared[1], thread, &arrived);
    }
    EXPECT_EQUAL(partitioned_in[thread * PARTITION], element(PREVIOUS, 0, thread * PARTITION));
}

CASE(each_thread_sends_and_awaits_its_own_partition)
{
    partitioned_out = blank(THREADS * PARTITION);
    partitioned_in = blank(THREADS * PARTITION);
    MPI_Psend_init(partitioned_out, THREADS, PARTITION, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &shared[0]);
    MPI_Precv_init(partitioned_in, THREADS, PARTITION, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL,
                   &shared[1]);
    MPI_Startall(2, shared);
    in_threads(fill_and_await_a_partition);
    MPI_Waitall(2, shared, MPI_STATUSES_IGNORE);
    EXPECT_MESSAGE(partitioned_in, THREADS * PARTITION, PREVIOUS, 0);
    MPI_Request_free(&shared[0]);
    MPI_Request_free(&shared[1]);
    free(partitioned_out);
    free(partitioned_in);
}

static void use_a_session(int thread)
{
    for (int round = 0; round < 5; round++) {
        char label[32];
        char text[MPI_MAX_ERROR_STRING];
        int length;
        int sum;
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        snprintf(label, sizeof label, "dest is %d", 100 + thread);
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, label, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
        MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_EQUAL(sum, thread * size);
        MPI_Error_string(MPI_Send(NULL, 0, MPI_INT, 100 + thread, 0, comm), text, &length);
        EXPECT(strstr(text, label) != NULL);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
}

CASE(threads_have_their_own_sessions_communicators_and_error_messages)
{
    in_threads(use_a_session);
}
