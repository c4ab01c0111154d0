// ranks: 1 2 3 5 8
// network ranks: 3
#include "forms.h"

/* Blocks lie this many ints apart, and none is longer. */
enum { SLOT = 4, BLANK = -1 };

struct blocks {
    int values[MOST_RANKS][SLOT];
    struct numbers counts;
    struct numbers displacements;
    struct numbers byte_displacements;
    MPI_Datatype types[MOST_RANKS];
};

/* The arguments are world ranks. Lengths are symmetric, as an all-to-all in place needs. */
static int value_for(int from, int to, int index)
{
    return 10000 * from + 100 * to + index;
}

static int length_for(int from, int to, int is_regular)
{
    return is_regular ? SLOT : (from + to + 1) % SLOT;
}

static void write_block(int* block, int from, int to, int is_regular)
{
    for (int index = 0; index < SLOT; index++) {
        block[index] = index < length_for(from, to, is_regular) ? value_for(from, to, index) : BLANK;
    }
}

static void expect_block(const int* block, int from, int to, int is_regular)
{
    int expected[SLOT];
    write_block(expected, from, to, is_regular);
    for (int index = 0; index < SLOT; index++) {
        EXPECT_EQUAL(block[index], expected[index]);
    }
}

/* Blank ones, for the traffic between each remote rank and `other`. */
static struct blocks blocks_for(const struct members* members, int other, int is_regular)
{
    struct blocks blocks;
    memset(blocks.values, BLANK, sizeof blocks.values);
    for (int index = 0; index < members->remote_size; index++) {
        set_number(&blocks.counts, index, length_for(members->remote[index], other, is_regular));
        set_number(&blocks.displacements, index, index * SLOT);
        set_number(&blocks.byte_displacements, index, index * SLOT * sizeof(int));
        blocks.types[index] = MPI_INT;
    }
    return blocks;
}

static void check_broadcast(const struct members* members, int in_place)
{
    const int world_root = in_place ? 0 : size - 1;
    const int root = root_in(members, world_root);
    int block[SLOT];
    write_block(block, rank, 0, 1);
    COLLECTIVE(Bcast, bcast, block, SLOT, MPI_INT, root, members->comm);
    expect_block(block, root == MPI_PROC_NULL ? rank : world_root, 0, 1);
}

static void check_gather(const struct members* members, int in_place)
{
    const int world_root = size / 2;
    const int root = root_in(members, world_root);
    for (int is_regular = 0; is_regular < 2; is_regular++) {
        struct blocks all = blocks_for(members, world_root, is_regular);
        int block[SLOT];
        const int is_placed = in_place && rank == world_root;
        write_block(is_placed ? all.values[members->rank] : block, rank, world_root, is_regular);
        const void* own = is_placed ? MPI_IN_PLACE : block;
        const int length = length_for(rank, world_root, is_regular);
        if (is_regular) {
            COLLECTIVE(Gather, gather, own, length, MPI_INT, all.values, SLOT, MPI_INT, root, members->comm);
        } else {
            COLLECTIVE(Gatherv, gatherv, own, length, MPI_INT, all.values, in_form(&all.counts),
                       in_form(&all.displacements), MPI_INT, root, members->comm);
        }
        for (int index = 0; rank == world_root && index < members->remote_size; index++) {
            expect_block(all.values[index], members->remote[index], world_root, is_regular);
        }
    }
}

static void check_scatter(const struct members* members, int in_place)
{
    const int world_root = size - 1;
    const int root = root_in(members, world_root);
    for (int is_regular = 0; is_regular < 2; is_regular++) {
        struct blocks all = blocks_for(members, world_root, is_regular);
        for (int index = 0; index < members->remote_size; index++) {
            write_block(all.values[index], rank, members->remote[index], is_regular);
        }
        int block[SLOT] = {BLANK, BLANK, BLANK, BLANK};
        const int is_placed = in_place && rank == world_root;
        void* own = is_placed ? MPI_IN_PLACE : block;
        const int length = length_for(world_root, rank, is_regular);
        if (is_regular) {
            COLLECTIVE(Scatter, scatter, all.values, SLOT, MPI_INT, own, length, MPI_INT, root,
                       members->comm);
        } else {
            COLLECTIVE(Scatterv, scatterv, all.values, in_form(&all.counts), in_form(&all.displacements),
                       MPI_INT, own, length, MPI_INT, root, members->comm);
        }
        if (root >= 0) {
            expect_block(is_placed ? all.values[members->rank] : block, world_root, rank, is_regular);
        }
    }
}

static void check_allgather(const struct members* members, int in_place)
{
    for (int is_regular = 0; is_regular < 2; is_regular++) {
        struct blocks all = blocks_for(members, 0, is_regular);
        int block[SLOT];
        write_block(in_place ? all.values[members->rank] : block, rank, 0, is_regular);
        const void* own = in_place ? MPI_IN_PLACE : block;
        const int length = length_for(rank, 0, is_regular);
        if (is_regular) {
            COLLECTIVE(Allgather, allgather, own, length, MPI_INT, all.values, SLOT, MPI_INT, members->comm);
        } else {
            COLLECTIVE(Allgatherv, allgatherv, own, length, MPI_INT, all.values, in_form(&all.counts),
                       in_form(&all.displacements), MPI_INT, members->comm);
        }
        for (int index = 0; index < members->remote_size; index++) {
            expect_block(all.values[index], members->remote[index], 0, is_regular);
        }
    }
}

static void check_alltoall(const struct members* members, int in_place)
{
    for (int variant = 0; variant < 3; variant++) {
        const int is_regular = variant == 0;
        struct blocks out = blocks_for(members, rank, is_regular);
        struct blocks in = out;
        for (int index = 0; index < members->remote_size; index++) {
            write_block((in_place ? &in : &out)->values[index], rank, members->remote[index], is_regular);
        }
        const void* own = in_place ? MPI_IN_PLACE : out.values;
        void* counts = in_form(&in.counts);
        if (is_regular) {
            COLLECTIVE(Alltoall, alltoall, own, SLOT, MPI_INT, in.values, SLOT, MPI_INT, members->comm);
        } else if (variant == 1) {
            void* places = in_form(&in.displacements);
            COLLECTIVE(Alltoallv, alltoallv, own, counts, places, MPI_INT, in.values, counts, places, MPI_INT,
                       members->comm);
        } else {
            void* places = in_form(&in.byte_displacements);
            COLLECTIVE(Alltoallw, alltoallw, own, counts, places, out.types, in.values, counts, places,
                       in.types, members->comm);
        }
        for (int index = 0; index < members->remote_size; index++) {
            expect_block(in.values[index], members->remote[index], rank, is_regular);
        }
    }
}

CASE(a_broadcast_delivers_the_roots_data)
{
    in_every_setting(check_broadcast);
}

CASE(a_gather_orders_the_blocks_by_rank)
{
    in_every_setting(check_gather);
}

CASE(a_scatter_gives_each_rank_its_block)
{
    in_every_setting(check_scatter);
}

CASE(an_allgather_gives_every_rank_every_block)
{
    in_every_setting(check_allgather);
}

CASE(an_alltoall_transposes_the_blocks)
{
    in_every_setting(check_alltoall);
}

CASE(a_barrier_does_not_finish_before_the_last_rank_starts_it)
{
    MPI_Request requests[2];
    MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    for (int index = 0; rank == 0 && index < size - 1; index++) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Start(&requests[0]);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
    if (rank != 0) {
        int which;
        int is_done;
        MPI_Testany(2, requests, &which, &is_done, MPI_STATUS_IGNORE);
        EXPECT(!is_done);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
}

CASE(ranks_may_use_different_datatypes_and_free_them_while_the_call_is_pending)
{
    enum { COUNT = 100000 };
    const int stride = 1 + rank % 2;
    int* values = calloc(2 * COUNT, sizeof(int));
    for (int index = 0; rank == size - 1 && index < COUNT; index++) {
        values[index * stride] = index;
    }
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(COUNT, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Ibcast(values, 1, type, size - 1, comm, &request);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int index = 0; index < 2 * COUNT; index++) {
        EXPECT_EQUAL(values[index], index % stride == 0 && index / stride < COUNT ? index / stride : 0);
    }
    free(values);
}

CASE(a_pending_collective_moves_while_its_rank_waits_for_something_else)
{
    int value = rank == 0 ? 42 : 0;
    MPI_Request request;
    MPI_Ibcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    if (rank < size - 1) {
        MPI_Recv(NULL, 0, MPI_INT, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank > 0) {
        MPI_Send(NULL, 0, MPI_INT, rank - 1, 0, MPI_COMM_WORLD);
    }
    EXPECT_EQUAL(value, 42);
}

CASE(a_buffer_that_is_too_small_is_reported_and_the_communicator_stays_usable)
{
    enum { COUNT = 50000 };
    int* values = calloc(COUNT, sizeof(int));
    FOR_EACH_FORM {
        values[10] = rank == 0;
        if (rank == 0) {
            COLLECTIVE(Bcast, bcast, values, COUNT, MPI_INT, 0, MPI_COMM_WORLD);
        } else {
            EXPECT_ERROR(COLLECTIVE(Bcast, bcast, values, 10, MPI_INT, 0, MPI_COMM_WORLD), MPI_ERR_TRUNCATE,
                         "where 40 were expected");
            EXPECT_EQUAL(values[10], 0);
        }
        EXPECT_ERROR(
            COLLECTIVE(Allgather, allgather, values, 2, MPI_INT, values + 100, 1, MPI_INT, MPI_COMM_WORLD),
            MPI_ERR_TRUNCATE, "sent 8 bytes where 4 were expected");
    }
    free(values);
}

CASE(invalid_arguments_are_named)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    int in[MOST_RANKS] = {0};
    int out[MOST_RANKS] = {0};
    int counts[MOST_RANKS] = {-3};
    MPI_Datatype loose;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    EXPECT_ERROR(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "comm");
    EXPECT_ERROR(MPI_Bcast(in, 1, MPI_INT, size, world), MPI_ERR_ROOT, "root is");
    EXPECT_ERROR(MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT, "root is");
    EXPECT_ERROR(MPI_Bcast(in, -1, MPI_INT, 0, world), MPI_ERR_COUNT, "count is -1");
    EXPECT_ERROR(MPI_Bcast(in, 1, loose, 0, world), MPI_ERR_TYPE, "committed");
    EXPECT_ERROR(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, world), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Ibcast(in, 1, MPI_INT, 0, world, NULL), MPI_ERR_ARG, "request");
    EXPECT_ERROR(MPI_Allgather(out, 1, MPI_INT, NULL, 1, MPI_INT, world), MPI_ERR_BUFFER, "recvbuf");
    EXPECT_ERROR(MPI_Allgather(in + rank, 1, MPI_INT, in, 1, MPI_INT, world), MPI_ERR_BUFFER, "overlap");
    EXPECT_ERROR(MPI_Alltoall(in, 1, MPI_INT, in, 1, MPI_INT, world), MPI_ERR_BUFFER, "overlap");
    EXPECT_ERROR(MPI_Allgatherv(out, 0, MPI_INT, in, counts, out, MPI_INT, world), MPI_ERR_COUNT,
                 "recvcounts[0] is -3");
    EXPECT_ERROR(MPI_Allgatherv(out, 0, MPI_INT, in, out, NULL, MPI_INT, world), MPI_ERR_ARG, "displs");
    EXPECT_ERROR(MPI_Alltoall_c(out, 1, MPI_INT, in, INT64_MAX / 2, MPI_INT, world), MPI_ERR_COUNT,
                 "overflow");
    for (int index = 0; index < size; index++) {
        counts[index] = 1;
    }
    EXPECT_ERROR(MPI_Allgatherv(out, 1, MPI_INT, NULL, counts, counts, MPI_INT, world), MPI_ERR_BUFFER,
                 "recvbuf");
    MPI_Type_free(&loose);
}
