// Ranks pass messages of all sizes round a ring and update a window, and half way the fabric has a fault.
// An argument must choose the case, as the first leaves no fabric for the others.
#include "../../mpi/harness.h"
#include "fabric.h"

enum { ROUNDS = 40, LONGEST = 1 << 21 };

static unsigned char sent[LONGEST];
static unsigned char received[LONGEST];
static long slots[ROUNDS];

// `fault` names a function of the strict provider. It strikes while the longest messages are under way.
static void exchange_despite(const char* fault)
{
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;
    MPI_Win win;
    memset(slots, 0, sizeof slots);
    MPI_Win_create(slots, sizeof slots, sizeof *slots, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    for (long round = 0; round < ROUNDS; round++) {
        const int length = LONGEST >> round % 20;
        MPI_Request requests[2];
        memset(sent, (int)(round + rank), length);
        MPI_Irecv(received, length, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sent, length, MPI_BYTE, next, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Put(&round, 1, MPI_LONG, next, round, 1, MPI_LONG, win);
        if (round == ROUNDS / 2 && rank == 0) {
            EXPECT(counted().messages > round);
            ((void (*)(void))strict_symbol(fault))();
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Win_fence(0, win);
        EXPECT_EQUAL(received[0], round + previous);
        EXPECT(memcmp(received, received + 1, length - 1) == 0);
        EXPECT_EQUAL(slots[round], round);
    }
    MPI_Win_free(&win);
}

CASE(everything_arrives_once_although_the_fabric_is_cut)
{
    exchange_despite("strict_cut");
}

CASE(everything_arrives_once_although_the_endpoints_lose_each_other)
{
    exchange_despite("strict_cut_endpoints");
}

CASE(everything_arrives_once_although_operations_fail)
{
    exchange_despite("strict_break_endpoints");
}
