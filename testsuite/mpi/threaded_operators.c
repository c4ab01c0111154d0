// ranks: 3
// network ranks: 2
/* Threads share a mutex with their callbacks, and hold it in the calls that cannot wait, as Python's do. */
#define _GNU_SOURCE
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "harness.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, ROUNDS = 30, LONG = 20000 };

static pthread_mutex_t interpreter = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Thread_local int is_programs_thread;
static int key;
static int live_values;

static void enter_interpreter(void)
{
    EXPECT(is_programs_thread);
    sched_yield();
    pthread_mutex_lock(&interpreter);
}

static void add(void* in, void* in_and_out, int* count, MPI_Datatype* type)
{
    int bytes;
    enter_interpreter();
    MPI_Type_size(*type, &bytes);
    EXPECT_EQUAL(bytes, sizeof(int));
    for (int index = 0; index < *count; index++) {
        ((int*)in_and_out)[index] += ((int*)in)[index];
    }
    pthread_mutex_unlock(&interpreter);
}

static int delete_value(MPI_Comm comm, int keyval, void* value, void* state)
{
    (void)comm, (void)keyval, (void)state;
    enter_interpreter();
    free(value);
    live_values--;
    pthread_mutex_unlock(&interpreter);
    return MPI_SUCCESS;
}

static void replace_value(void)
{
    pthread_mutex_lock(&interpreter);
    live_values++;
    pthread_mutex_unlock(&interpreter);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, malloc(1));
}

static void reduce_in_three_ways(MPI_Comm comm, int count, int* own)
{
    int* sums[] = {own + LONG, own + 2 * LONG, own + 3 * LONG};
    MPI_Op op;
    MPI_Datatype type;
    MPI_Request requests[2];
    pthread_mutex_lock(&interpreter);
    MPI_Op_create(add, count % 2, &op);
    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    pthread_mutex_unlock(&interpreter);

    MPI_Iallreduce(own, sums[0], count, type, op, comm, &requests[0]);
    MPI_Scan_init(own, sums[1], count, type, op, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Allreduce(own, sums[2], count, type, op, comm);

    pthread_mutex_lock(&interpreter);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    pthread_mutex_unlock(&interpreter);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[1]);
    for (int index = 0; index < count; index++) {
        EXPECT(sums[0][index] == size * own[index] && sums[2][index] == size * own[index]);
        EXPECT_EQUAL(sums[1][index], (rank + 1) * own[index]);
    }
}

static void* work(void* comm)
{
    int* own = malloc(4 * LONG * sizeof(int));
    is_programs_thread = 1;
    for (int round = 0; round < ROUNDS; round++) {
        const int count = (round % 3 == 0 ? LONG : 2) - round % 2;
        for (int index = 0; index < count; index++) {
            own[index] = round + index;
        }
        replace_value();
        reduce_in_three_ways(*(MPI_Comm*)comm, count, own);
    }
    free(own);
    return NULL;
}

/* The window starts the library's own thread, where that is needed, and no callback may run on it. */
CASE(threads_run_each_others_operators_and_replace_each_others_attributes)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];
    MPI_Win win;
    int exposed;
    is_programs_thread = 1;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_value, &key, NULL);
    for (int number = 0; number < THREADS; number++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[number]);
        pthread_create(&threads[number], NULL, work, &comms[number]);
    }
    for (int number = 0; number < THREADS; number++) {
        pthread_join(threads[number], NULL);
        MPI_Comm_free(&comms[number]);
    }
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
    MPI_Win_free(&win);
    EXPECT_EQUAL(live_values, 0);
}
