// Two ranks exchange messages of all sizes and update a window, and half way the fabric falls silent.
#include "../../mpi/harness.h"
#include "fabric.h"

enum { ROUNDS = 40, LONGEST = 1 << 21 };

static unsigned char sent[LONGEST];
static unsigned char received[LONGEST];
static long slots[ROUNDS];

CASE(everything_arrives_once_although_the_fabric_is_cut)
{
    MPI_Win win;
    MPI_Win_create(slots, sizeof slots, sizeof *slots, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    for (long round = 0; round < ROUNDS; round++) {
        const int length = LONGEST >> round % 20;
        MPI_Request requests[2];
        memset(sent, (int)(round + rank), length);
        MPI_Irecv(received, length, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sent, length, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Put(&round, 1, MPI_LONG, 1 - rank, round, 1, MPI_LONG, win);
        if (round == ROUNDS / 2 && rank == 0) {
            EXPECT(counted().messages > round);
            ((void (*)(void))strict_symbol("strict_cut"))();
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Win_fence(0, win);
        EXPECT_EQUAL(received[0], round + 1 - rank);
        EXPECT(memcmp(received, received + 1, length - 1) == 0);
        EXPECT_EQUAL(slots[round], round);
    }
    MPI_Win_free(&win);
}
