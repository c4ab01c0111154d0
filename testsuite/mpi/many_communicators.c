// ranks: 2
#include "harness.h"

CASE(a_hundred_thousand_live_communicators_keep_their_messages_apart)
{
    enum { COUNT = 100000, STEP = 97 };
    static MPI_Comm comms[COUNT];
    for (int index = 0; index < COUNT; index++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
    }
    for (int index = 0; rank == 0 && index < COUNT; index += STEP) {
        MPI_Send(&index, 1, MPI_INT, 1, 0, comms[index]);
    }
    for (int index = COUNT / STEP * STEP; rank == 1 && index >= 0; index -= STEP) {
        int value;
        MPI_Recv(&value, 1, MPI_INT, 0, 0, comms[index], MPI_STATUS_IGNORE);
        EXPECT_EQUAL(value, index);
    }
    for (int index = 0; index < COUNT; index++) {
        MPI_Comm_free(&comms[index]);
    }
}
