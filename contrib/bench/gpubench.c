/* gpubench [CASE...]: times two ranks whose buffers are on a GPU, and prints "CASE MICROSECONDS" for each.
 * The cases named copy_* use no MPI: they are the driver's own copies, which no message can beat. */
#include "../../testsuite/gpu/cuda.h"

#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONG = 64 << 20, WINDOW = 8, SIDE = 256 };

static int rank;
static CUstream stream;
static char* device[2]; /* each has room for a cube of doubles */
static char* pinned;
static char* pageable;
static MPI_Datatype face;

static void check(int result)
{
    if (result != 0) {
        fprintf(stderr, "gpubench: CUDA error %d\n", result);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void copy(void* to, const void* from, int times)
{
    for (int done = 0; done < times && rank == 0; done++) {
        check(cuMemcpyAsync(to, from, LONG, stream));
    }
    check(cuStreamSynchronize(stream));
}

static void ping_pong(void* out, void* in, int count, MPI_Datatype type)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            MPI_Send(out, count, type, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(in, count, type, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

/* From rank 0 to rank 1, which answers once it has them all. */
static void one_way(void* from, void* to, int messages)
{
    MPI_Request requests[WINDOW];
    for (int index = 0; index < messages; index++) {
        if (rank == 0) {
            MPI_Isend(from, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[index]);
        } else {
            MPI_Irecv(to, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[index]);
        }
    }
    for (int index = 0; index < messages; index++) {
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int bytes)
{
    MPI_Allreduce(device[0], device[1], bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* The name, how many operations one round has, and the round. */
#define CASES(X)                                                                                             \
    X(copy_device, 1, copy(device[1], device[0], 1))                                                         \
    X(copy_device_stream, WINDOW, copy(device[1], device[0], WINDOW))                                        \
    X(copy_to_host, 1, copy(pinned, device[0], 1))                                                           \
    X(copy_to_device, 1, copy(device[1], pinned, 1))                                                         \
    X(send_64m, 1, one_way(device[0], device[1], 1))                                                         \
    X(stream_64m, WINDOW, one_way(device[0], device[1], WINDOW))                                             \
    X(to_pinned_64m, 1, one_way(device[0], pinned, 1))                                                       \
    X(from_pinned_64m, 1, one_way(pinned, device[1], 1))                                                     \
    X(to_pageable_64m, 1, one_way(device[0], pageable, 1))                                                   \
    X(from_pageable_64m, 1, one_way(pageable, device[1], 1))                                                 \
    X(pingpong_host_8, 2, ping_pong(pageable, pageable + 64, 8, MPI_BYTE))                                   \
    X(pingpong_8, 2, ping_pong(device[0], device[1], 8, MPI_BYTE))                                           \
    X(pingpong_3k, 2, ping_pong(device[0], device[1], 3000, MPI_BYTE))                                       \
    X(pingpong_50k, 2, ping_pong(device[0], device[1], 50000, MPI_BYTE))                                     \
    X(pingpong_1m, 2, ping_pong(device[0], device[1], 1 << 20, MPI_BYTE))                                    \
    X(pingpong_64m, 2, ping_pong(device[0], device[1], LONG, MPI_BYTE))                                      \
    X(allreduce_8, 1, allreduce(8))                                                                          \
    X(allreduce_200k, 1, allreduce(200000))                                                                  \
    X(allreduce_64m, 1, allreduce(LONG))                                                                     \
    X(face, 2, ping_pong(device[0], device[1], 1, face))

#define DEFINE(name, operations, round)                                                                      \
    static void name##_round(void)                                                                           \
    {                                                                                                        \
        round;                                                                                               \
    }
CASES(DEFINE)

/* Doubles the number of rounds until they take long enough. The first round only warms up. */
static double seconds_for(void (*round)(void))
{
    const double enough = 0.05;
    round();
    for (int rounds = 1;; rounds *= 2) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double began = MPI_Wtime();
        for (int done = 0; done < rounds; done++) {
            round();
        }
        double took = MPI_Wtime() - began;
        MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (took > enough) {
            return took / rounds;
        }
    }
}

static void run(const char* name, int operations, void (*round)(void), char** wanted)
{
    int is_wanted = *wanted == NULL;
    for (; *wanted != NULL; wanted++) {
        is_wanted |= strcmp(*wanted, name) == 0;
    }
    const double seconds = is_wanted ? seconds_for(round) : 0;
    if (is_wanted && rank == 0) {
        printf("%s %.3f\n", name, 1e6 * seconds / operations);
        fflush(stdout);
    }
}

/* Some MPIs look for a context in MPI_Init, so the device comes first. Both ranks take the first one. */
int main(int argc, char** argv)
{
    const size_t cube = sizeof(double) * SIDE * SIDE * SIDE;
    int first;
    CUcontext context;
    check(cuInit(0));
    check(cuDeviceGet(&first, 0));
    check(cuDevicePrimaryCtxRetain(&context, first));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemHostAlloc((void**)&pinned, LONG, 0));
    pageable = malloc(cube);
    for (size_t index = 0; index < cube / sizeof(float); index++) {
        ((float*)pageable)[index] = (float)(index * 2654435761U % 1000003);
    }
    memcpy(pinned, pageable, LONG);
    for (int side = 0; side < 2; side++) {
        check(cuMemAlloc_v2((void**)&device[side], cube));
        check(cuMemcpy(device[side], pageable, cube));
    }
    check(cuCtxSynchronize());

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_create_subarray(3, (int[]){SIDE, SIDE, SIDE}, (int[]){SIDE - 2, SIDE - 2, 1}, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_DOUBLE, &face);
    MPI_Type_commit(&face);
    if (rank == 0) {
        char name[100];
        check(cuDeviceGetName(name, sizeof name, first));
        printf("# %s\n", name);
    }
#define RUN(name, operations, round) run(#name, operations, name##_round, argv + 1);
    CASES(RUN)
    return MPI_Finalize();
}
