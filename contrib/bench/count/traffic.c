// traffic ROUNDS SIZE...: a ping-pong over verbs whose receives are posted in time. For each size, each rank
// prints a line of JSON with what the warm rounds cost it; see trace.h. Its last line has all its events,
// with a `|` at the start and at the end of each size's warm rounds.
#include "trace.h"

#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank;

// Each receive is posted before the message that provokes its own is sent.
static void ping_pong(long rounds, const char* out, char* in, int size, MPI_Request* receive)
{
    for (long round = 0; round < rounds; round++) {
        if (rank == 0) {
            MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Wait(receive, MPI_STATUS_IGNORE);
        if (in[0] != out[0] || in[size - 1] != out[size - 1]) {
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        in[0] = in[size - 1] = 0;
        MPI_Irecv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, receive);
        if (rank == 1) {
            MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
}

static void measure(long rounds, int size)
{
    char* out = memset(malloc(size), payload_byte, size);
    char* in = calloc(size, 1);
    MPI_Request receive;
    MPI_Irecv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    ping_pong(rounds, out, in, size, &receive);

    trace.copied = trace.registrations = trace.sent = 0;
    trace_event('|');
    ping_pong(rounds, out, in, size, &receive);
    trace_event('|');
    printf("{\"rank\": %d, \"size\": %d, \"copied\": %zu, \"registrations\": %zu, \"sent\": %zu}\n", rank,
           size, trace.copied, trace.registrations, trace.sent);
    fflush(stdout);

    MPI_Cancel(&receive);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    free(in);
    free(out);
}

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int index = 2; index < argc; index++) {
        measure(strtol(argv[1], NULL, 10), (int)strtol(argv[index], NULL, 10));
    }
    printf("{\"rank\": %d, \"events\": \"%s\"}\n", rank, trace.events);
    return MPI_Finalize();
}
