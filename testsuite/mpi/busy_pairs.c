// ranks: 2
// transports: shm network
/* Two ranks that have exchanged many messages, for which a transport may have set up faster paths. */
#include "messages.h"

enum { ROUNDS = 60, MOST = 36000 };

/* In ints, and the same in both ranks. */
static int count_for(int round)
{
    return round % 3 == 0 ? round * 37 % 600 : round * 7919 % MOST;
}

CASE(a_ping_pong_of_changing_sizes_arrives_whole)
{
    for (int round = 0; round < 2 * ROUNDS; round++) {
        const int count = count_for(round / 2);
        const int sender = round % 2;
        int* data = rank == sender ? filled(count, round) : blank(count);
        if (rank == sender) {
            MPI_Send(data, count, MPI_INT, NEXT, round, WORLD);
        } else {
            MPI_Status status;
            MPI_Recv(data, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            EXPECT_STATUS(status, sender, round, count);
        }
        EXPECT_MESSAGE(data, count, sender, round);
        free(data);
    }
}

CASE(a_probe_gives_the_whole_size_and_the_receive_may_scatter)
{
    for (int round = 0; round < ROUNDS / 2; round++) {
        const int count = count_for(round);
        int* out = filled(count, round);
        int* in = blank(2 * count);
        MPI_Datatype spread = every_other(count);
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(out, count, MPI_INT, NEXT, round, WORLD, &request);
        MPI_Mprobe(PREVIOUS, MPI_ANY_TAG, WORLD, &message, &status);
        EXPECT_STATUS(status, PREVIOUS, round, count);
        MPI_Mrecv(in, 1, spread, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_SPREAD(in, count, PREVIOUS, round);
        MPI_Type_free(&spread);
        free(out);
        free(in);
    }
}

CASE(a_burst_of_scattered_sends_in_both_directions_stays_in_order)
{
    int* out = blank(2 * MOST);
    for (int index = 0; index < MOST; index++) {
        out[2 * index] = element(rank, 0, index);
    }
    MPI_Request requests[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype spread = every_other(count_for(round));
        MPI_Isend(out, 1, spread, NEXT, 0, WORLD, &requests[round]);
        MPI_Type_free(&spread);
    }
    for (int round = 0; round < ROUNDS; round++) {
        int* in = blank(MOST);
        MPI_Status status;
        MPI_Recv(in, MOST, MPI_INT, PREVIOUS, 0, WORLD, &status);
        EXPECT_STATUS(status, PREVIOUS, 0, count_for(round));
        EXPECT_MESSAGE(in, count_for(round), PREVIOUS, 0);
        free(in);
    }
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Wait(&requests[round], MPI_STATUS_IGNORE);
    }
    free(out);
}
