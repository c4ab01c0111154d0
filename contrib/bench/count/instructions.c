// Sends 8-byte messages under callgrind, and dumps one profile for each way of sending and of receiving.
// The messages have arrived before they are received, so that no idle poll is counted.
#define _GNU_SOURCE
#include <mpi.h>
#include <valgrind/callgrind.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { batch = 20, warm_batches = 5 };
enum style { blocking, nonblocking, preposted, styles };

static const char* const names[][styles] = {
    {"Send", "Isend+Wait", "Isend+Wait"},
    {"Recv", "Irecv+Wait", "Irecv in time+Wait"},
};

static long values[batch];
static MPI_Request requests[batch];

// Moor's progress thread would take the messages during the pauses, where nothing is counted. So a thread
// that C++ starts is held back until the end. Only one is.
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static void* (*held_body)(void*);

static void* run_after_counting(void* argument)
{
    pthread_mutex_lock(&counting);
    return held_body(argument);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*), void* argument)
{
    Dl_info origin;
    if (held_body == NULL && dladdr(body, &origin) != 0 && strstr(origin.dli_fname, "libstdc++") != NULL) {
        held_body = body;
        body = run_after_counting;
    }
    __typeof__(pthread_create)* create = dlsym(RTLD_NEXT, "pthread_create");
    return create(thread, attributes, body, argument);
}

static void toggle_if(int is_counted)
{
    if (is_counted) {
        CALLGRIND_TOGGLE_COLLECT;
    }
}

static void post(int index)
{
    MPI_Irecv(&values[index], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &requests[index]);
}

static void send(enum style style, int index)
{
    if (style == blocking) {
        MPI_Send(&values[index], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Isend(&values[index], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, &requests[index]);
    MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

static void receive(enum style style, int index)
{
    if (style == blocking) {
        MPI_Recv(&values[index], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    if (style == nonblocking) {
        post(index);
    }
    MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

static void run_batch(int rank, enum style style, int is_counted, useconds_t pause)
{
    toggle_if(is_counted);
    for (int index = 0; rank == 1 && style == preposted && index < batch; index++) {
        post(index);
    }
    toggle_if(is_counted);

    MPI_Barrier(MPI_COMM_WORLD);
    usleep(rank == 0 ? pause : 4 * pause);
    toggle_if(is_counted);
    for (int index = 0; index < batch; index++) {
        (rank == 0 ? send : receive)(style, index);
    }
    toggle_if(is_counted);
    usleep(rank == 0 ? 5 * pause : 0);
}

// instructions MESSAGES PAUSE_IN_MICROSECONDS
int main(int argc, char** argv)
{
    int rank = 0;
    pthread_mutex_lock(&counting);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (enum style style = blocking; style < styles; style++) {
        for (long index = -warm_batches; index < strtol(argv[1], NULL, 10) / batch; index++) {
            run_batch(rank, style, index >= 0, strtoul(argv[2], NULL, 10));
        }
        CALLGRIND_DUMP_STATS_AT(names[rank][style]);
    }
    pthread_mutex_unlock(&counting);
    return MPI_Finalize();
}
