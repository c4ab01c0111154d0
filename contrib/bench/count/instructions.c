// Sends 8-byte messages under callgrind, and dumps one profile for each way of sending and of receiving.
// The messages have arrived before they are received, so that no idle poll is counted.
#include <mpi.h>
#include <valgrind/callgrind.h>

#include <stdlib.h>
#include <unistd.h>

enum { batch = 20, warm_batches = 5 };
enum style { blocking, nonblocking, preposted, styles };

static const char* const names[][styles] = {
    {"Send", "Isend+Wait", "Isend+Wait"},
    {"Recv", "Irecv+Wait", "Irecv in time+Wait"},
};

static long values[batch];
static MPI_Request requests[batch];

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
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (enum style style = blocking; style < styles; style++) {
        for (long index = -warm_batches; index < strtol(argv[1], NULL, 10) / batch; index++) {
            run_batch(rank, style, index >= 0, strtoul(argv[2], NULL, 10));
        }
        CALLGRIND_DUMP_STATS_AT(names[rank][style]);
    }
    return MPI_Finalize();
}
