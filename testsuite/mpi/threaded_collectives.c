// ranks: 3
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "harness.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 10, LONG = 20000 };

struct worker {
    pthread_t thread;
    int number;
    MPI_Group everyone;
};

static void* make_communicators_and_reduce(void* argument)
{
    const struct worker* worker = argument;
    int* values = malloc(LONG * sizeof(int));
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm own;
        MPI_Comm copy;
        MPI_Request requests[2];
        MPI_Comm_create_group(MPI_COMM_WORLD, worker->everyone, worker->number, &own);
        int number = rank == round % size ? worker->number : -1;
        MPI_Comm_idup(own, &copy, &requests[0]);
        MPI_Ibcast(&number, 1, MPI_INT, round % size, own, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQUAL(number, worker->number);

        const int count = round % 2 == 0 ? 1 : LONG;
        for (int index = 0; index < count; index++) {
            values[index] = number + index;
        }
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, copy);
        for (int index = 0; index < count; index++) {
            EXPECT_EQUAL(values[index], size * (number + index));
        }
        MPI_Comm_free(&copy);
        MPI_Comm_free(&own);
    }
    free(values);
    return NULL;
}

CASE(threads_make_communicators_and_run_collectives_at_once)
{
    struct worker workers[THREADS];
    for (int number = 0; number < THREADS; number++) {
        workers[number].number = number;
        MPI_Comm_group(MPI_COMM_WORLD, &workers[number].everyone);
        pthread_create(&workers[number].thread, NULL, make_communicators_and_reduce, &workers[number]);
    }
    for (int number = 0; number < THREADS; number++) {
        pthread_join(workers[number].thread, NULL);
        MPI_Group_free(&workers[number].everyone);
    }
}
