/* No rank leaves a constructor before all have entered it. The standard does not promise that, but MPICH,
 * Intel MPI and Open MPI all give it, and programs use it to keep one round of messages from the next. */
// ranks: 2 3 5
// network ranks: 3
#include "files.h"

#include <time.h>

static MPI_Group everyone;
static MPI_Comm half;
static MPI_Group half_group;
static MPI_Group other_half_group;
static MPI_Comm joined;
static MPI_Comm ring;
static MPI_Comm made = MPI_COMM_NULL;
static const int yes = 1;

/* All ranks of these tests are on one machine, so they share this clock. */
static long long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long enter_after_the_others(int late)
{
    MPI_Barrier(WORLD);
    usleep(rank == late ? 3000 : 0);
    return nanoseconds();
}

static void expect_all_had_entered(long long entry, const char* call)
{
    const long long departure = nanoseconds();
    MPI_Allreduce(MPI_IN_PLACE, &entry, 1, MPI_LONG_LONG, MPI_MAX, WORLD);
    if (departure < entry) {
        FAIL("%s returned before another rank had called it", call);
    }
    if (made != MPI_COMM_NULL) {
        MPI_Comm_free(&made);
    }
}

#define EXPECT_TO_WAIT(call)                                                                                 \
    for (int late = 0; late < size; late++) {                                                                \
        const long long entry = enter_after_the_others(late);                                                \
        call;                                                                                                \
        expect_all_had_entered(entry, #call);                                                                \
    }

static void duplicate_and_wait(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(duplicates_and_splits_wait_for_all_ranks)
{
    EXPECT_TO_WAIT(MPI_Comm_dup(WORLD, &made));
    EXPECT_TO_WAIT(MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, &made));
    EXPECT_TO_WAIT(duplicate_and_wait(WORLD));
    EXPECT_TO_WAIT(MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : rank, 0, &made));
    EXPECT_TO_WAIT(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
}

CASE(communicators_of_given_groups_wait_for_all_ranks)
{
    MPI_Comm_group(WORLD, &everyone);
    EXPECT_TO_WAIT(MPI_Comm_create(WORLD, everyone, &made));
    EXPECT_TO_WAIT(MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &made));
    EXPECT_TO_WAIT(MPI_Comm_create_group(WORLD, everyone, 0, &made));
    EXPECT_TO_WAIT(MPI_Comm_create_from_group(everyone, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made));
    MPI_Group_free(&everyone);
}

CASE(topologies_wait_for_all_ranks)
{
    const int none = 0;
    EXPECT_TO_WAIT(MPI_Cart_create(WORLD, 1, &size, &yes, 0, &made));
    EXPECT_TO_WAIT(MPI_Graph_create(WORLD, 1, &none, &none, 0, &made));
    EXPECT_TO_WAIT(MPI_Dist_graph_create(WORLD, 0, &none, &none, &none, &none, MPI_INFO_NULL, 0, &made));
    EXPECT_TO_WAIT(
        MPI_Dist_graph_create_adjacent(WORLD, 0, &none, &none, 0, &none, &none, MPI_INFO_NULL, 0, &made));
    MPI_Cart_create(WORLD, 1, &size, &yes, 0, &ring);
    EXPECT_TO_WAIT(MPI_Cart_sub(ring, &yes, &made));
    MPI_Comm_free(&ring);
}

CASE(intercommunicators_wait_for_all_ranks_of_both_groups)
{
    const int other_leader = 1 - rank % 2;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, other_leader, 0, &joined);
    MPI_Comm_group(joined, &half_group);
    MPI_Comm_remote_group(joined, &other_half_group);

    EXPECT_TO_WAIT(MPI_Intercomm_create(half, 0, WORLD, other_leader, 0, &made));
    EXPECT_TO_WAIT(MPI_Intercomm_create_from_groups(half_group, 0, other_half_group, 0, "halves",
                                                    MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made));
    EXPECT_TO_WAIT(MPI_Comm_dup(joined, &made));
    EXPECT_TO_WAIT(duplicate_and_wait(joined));
    EXPECT_TO_WAIT(MPI_Comm_create(joined, half_group, &made));
    EXPECT_TO_WAIT(MPI_Intercomm_merge(joined, rank % 2, &made));

    MPI_Group_free(&half_group);
    MPI_Group_free(&other_half_group);
    MPI_Comm_free(&joined);
    MPI_Comm_free(&half);
}

/* Tells the next rank in every other round, and gives how many have told this one. No rank knows that ahead.
 */
static int discover_neighbours(int round)
{
    int heard = 0;
    int is_in_barrier = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    if (round % 2 == 1) {
        MPI_Issend(&round, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &request);
    }
    for (int is_done = 0; !is_done;) {
        int has_come;
        int word;
        usleep(rank == 1 ? 2000 : 0);
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &has_come, MPI_STATUS_IGNORE);
        if (has_come) {
            MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(word, round);
            heard++;
        }
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        if (is_done && !is_in_barrier) {
            MPI_Ibarrier(WORLD, &request);
            is_in_barrier = 1;
            is_done = 0;
        }
    }
    return heard;
}

CASE(a_constructor_keeps_rounds_of_sparse_discovery_apart)
{
    for (int round = 0; round < 10; round++) {
        EXPECT_EQUAL(discover_neighbours(round), round % 2);
        MPI_Comm_dup(WORLD, &made);
        MPI_Comm_free(&made);
    }
}
