// Blocking barriers and short allreduces, in which neighbours swap their operands with no message.
// ranks: 2 3
// transports: shm
#include "harness.h"

/* Lengths on both sides of what a swap holds, on communicators that number the ranks differently. */
static void expect_right_sums(void)
{
    enum { LONGEST = 10, TURNS = 2000 };
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comms[1]);
    unsigned seed = 1;
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Comm comm = comms[rand_r(&seed) % 2];
        const int count = rand_r(&seed) % (LONGEST + 1);
        int sums[LONGEST];
        for (int index = 0; index < LONGEST; index++) {
            sums[index] = turn + index + rank;
        }
        if (count == 0) {
            MPI_Barrier(comm);
        }
        MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_INT, MPI_SUM, comm);
        for (int index = 0; index < LONGEST; index++) {
            const int sum = size * (turn + index) + size * (size - 1) / 2;
            EXPECT_EQUAL(sums[index], index < count ? sum : turn + index + rank);
        }
    }
    MPI_Comm_free(&comms[1]);
}

CASE(swaps_and_messages_may_follow_one_another_in_any_order)
{
    expect_right_sums();
}

CASE(ranks_that_disagree_get_an_error_on_either_side_of_what_a_swap_holds)
{
    static int numbers[100000];
    const int counts[] = {1, 6, 7, 5000, LENGTH(numbers)};
    for (int first = 0; first < LENGTH(counts); first++) {
        for (int rest = 0; rest < LENGTH(counts); rest++) {
            if (first != rest) {
                EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, numbers, counts[rank == 0 ? first : rest], MPI_INT,
                                           MPI_SUM, MPI_COMM_WORLD),
                             MPI_ERR_TRUNCATE, "");
            }
        }
    }
    expect_right_sums();
}

CASE(a_rank_that_always_comes_last_still_answers_a_synchronous_send)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Issend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    }
    int is_sent = 0;
    for (int turn = 0; !is_sent; turn++) {
        EXPECT(turn < 20);
        if (rank == 0) {
            MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE);
        }
        for (const double until = MPI_Wtime() + 0.005; rank == 1 && MPI_Wtime() < until;) {
        }
        MPI_Allreduce(MPI_IN_PLACE, &is_sent, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* It must be the last, since a rank that has asked for threads never swaps again. */
CASE(a_rank_with_threads_gets_messages_from_one_without)
{
    int provided;
    MPI_T_init_thread(rank == 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    expect_right_sums();
    MPI_T_finalize();
}
