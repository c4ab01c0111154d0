// ranks: 1 2 3 5 8
// network ranks: 5
#include "forms.h"

/* An operand is a string of hexadecimal digits, none of them zero, and the operator joins two. */
static long long joined(long long left, long long right)
{
    for (long long rest = right; rest != 0; rest /= 16) {
        left *= 16;
    }
    return left + right;
}

static void join(void* in, void* inout, int* count, MPI_Datatype* type)
{
    EXPECT(*type == MPI_LONG_LONG);
    for (int index = 0; index < *count; index++) {
        ((long long*)inout)[index] = joined(((long long*)in)[index], ((long long*)inout)[index]);
    }
}

enum { COUNT = 60 };
static MPI_Op op;

static long long operand(int world_rank, int index)
{
    return 1 + (world_rank + index) % 15;
}

/* Over the first `ranks` of the remote group. */
static long long fold(const struct members* members, int ranks, int index)
{
    long long total = 0;
    for (int member = 0; member < ranks; member++) {
        const long long next = operand(members->remote[member], index);
        total = op == MPI_SUM ? total + next : joined(total, next);
    }
    return total;
}

static long long input[COUNT];
static long long output[COUNT];

/* Gives the send buffer. */
static const void* prepare(int in_place)
{
    for (int index = 0; index < COUNT; index++) {
        input[index] = output[index] = -1;
        (in_place ? output : input)[index] = operand(rank, index);
    }
    return in_place ? MPI_IN_PLACE : input;
}

static void expect_fold(const struct members* members, int ranks, int first, int count)
{
    for (int index = 0; index < count; index++) {
        EXPECT_EQUAL(output[index], fold(members, ranks, first + index));
    }
}

static void check_reduce(const struct members* members, int in_place)
{
    const int is_root = rank == size / 2;
    COLLECTIVE(Reduce, reduce, prepare(in_place && is_root), is_root ? output : NULL, COUNT, MPI_LONG_LONG,
               op, root_in(members, size / 2), members->comm);
    expect_fold(members, members->remote_size, 0, is_root ? COUNT : 0);
}

static void check_allreduce(const struct members* members, int in_place)
{
    COLLECTIVE(Allreduce, allreduce, prepare(in_place), output, COUNT, MPI_LONG_LONG, op, members->comm);
    expect_fold(members, members->remote_size, 0, COUNT);
}

static void check_reduce_scatter(const struct members* members, int in_place)
{
    const int share = members->is_inter ? members->remote_size : 3;
    COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, prepare(in_place), output, share, MPI_LONG_LONG,
               op, members->comm);
    expect_fold(members, members->remote_size, members->rank * share, share);

    /* Each rank gets as many as its rank, and the last one the rest. */
    struct numbers counts;
    for (int index = 0; index < members->size; index++) {
        set_number(&counts, index, index < members->size - 1 ? index : COUNT - index * (index - 1) / 2);
    }
    COLLECTIVE(Reduce_scatter, reduce_scatter, prepare(in_place), output, in_form(&counts), MPI_LONG_LONG, op,
               members->comm);
    expect_fold(members, members->remote_size, members->rank * (members->rank - 1) / 2,
                counts.narrow[members->rank]);
}

static void check_scans(const struct members* members, int in_place)
{
    if (members->is_inter) {
        MPI_Comm_set_errhandler(members->comm, MPI_ERRORS_RETURN);
        EXPECT_ERROR(COLLECTIVE(Scan, scan, input, output, 1, MPI_LONG_LONG, op, members->comm), MPI_ERR_COMM,
                     "intercommunicator");
        return;
    }
    COLLECTIVE(Scan, scan, prepare(in_place), output, COUNT, MPI_LONG_LONG, op, members->comm);
    expect_fold(members, members->rank + 1, 0, COUNT);

    COLLECTIVE(Exscan, exscan, prepare(in_place), members->rank > 0 || in_place ? output : NULL, COUNT,
               MPI_LONG_LONG, op, members->comm);
    expect_fold(members, members->rank, 0, members->rank > 0 ? COUNT : 0);
}

static void with_both_operators(void (*check)(const struct members*, int in_place))
{
    op = MPI_SUM;
    in_every_setting(check);
    MPI_Op_create(join, 0, &op);
    in_every_setting(check);
    MPI_Op_free(&op);
}

CASE(a_reduce_folds_the_operands_in_the_order_of_the_ranks)
{
    with_both_operators(check_reduce);
}

CASE(an_allreduce_gives_every_rank_the_fold)
{
    with_both_operators(check_allreduce);
}

CASE(a_reduce_scatter_gives_each_rank_its_share)
{
    with_both_operators(check_reduce_scatter);
}

CASE(a_scan_gives_each_rank_the_fold_up_to_it)
{
    with_both_operators(check_scans);
}

CASE(a_long_vector_of_pairs_with_padding_is_reduced)
{
    enum { PAIRS = 150001 };
    struct {
        double value;
        int owner;
    }* pairs = malloc(PAIRS * sizeof *pairs);
    for (int index = 0; index < PAIRS; index++) {
        pairs[index].value = index % size == rank ? index : -1;
        pairs[index].owner = rank;
    }
    MPI_Allreduce(MPI_IN_PLACE, pairs, PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    for (int index = 0; index < PAIRS; index++) {
        EXPECT(pairs[index].value == index && pairs[index].owner == index % size);
    }
    free(pairs);
}

CASE(persistent_reductions_outlive_their_operator_and_start_in_any_order)
{
    const struct members world = members_of(MPI_COMM_WORLD);
    long long own;
    long long results[2];
    MPI_Request requests[2];
    MPI_Op_create(join, 0, &op);
    MPI_Allreduce_init(&own, &results[0], 1, MPI_LONG_LONG, op, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Scan_init(&own, &results[1], 1, MPI_LONG_LONG, op, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Op_free(&op);

    for (int round = 0; round < 4; round++) {
        own = operand(rank, round);
        MPI_Start(&requests[(rank + round) % 2]);
        MPI_Start(&requests[(rank + round + 1) % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQUAL(results[0], fold(&world, size, round));
        EXPECT_EQUAL(results[1], fold(&world, rank + 1, round));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

CASE(hundreds_of_pending_reductions_stay_apart)
{
    enum { PENDING = 300 };
    int values[PENDING];
    MPI_Request requests[PENDING];
    for (int index = 0; index < PENDING; index++) {
        values[index] = index + rank;
        MPI_Iallreduce(MPI_IN_PLACE, &values[index], 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &requests[index]);
    }
    for (int index = PENDING - 1; index >= 0; index--) {
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
        EXPECT_EQUAL(values[index], index + size - 1);
    }
}

CASE(ranks_that_disagree_on_the_count_all_get_an_error)
{
    enum { LONG = 20000 };
    int* values = calloc(LONG, sizeof(int));
    if (size > 1) {
        EXPECT_ERROR(
            MPI_Allreduce(MPI_IN_PLACE, values, rank == 1 ? LONG : 5, MPI_INT, MPI_SUM, MPI_COMM_WORLD),
            MPI_ERR_TRUNCATE, "disagree");
    }
    free(values);
}

CASE(invalid_arguments_are_named)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    const int counts[MOST_RANKS] = {-1};
    EXPECT_ERROR(MPI_Allreduce(input, output, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP, "op");
    EXPECT_ERROR(MPI_Allreduce(input, output, 1, MPI_DOUBLE, MPI_BAND, world), MPI_ERR_OP, "MPI_BAND");
    EXPECT_ERROR(MPI_Allreduce(input, input, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER, "overlap");
    EXPECT_ERROR(MPI_Allreduce(input, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, world), MPI_ERR_BUFFER, "recvbuf");
    EXPECT_ERROR(MPI_Reduce(input, output, 1, MPI_INT, MPI_SUM, -1, world), MPI_ERR_ROOT, "root is -1");
    EXPECT_ERROR(MPI_Reduce_scatter(input, output, counts, MPI_INT, MPI_SUM, world), MPI_ERR_COUNT,
                 "recvcounts[0] is -1");
    EXPECT_ERROR(MPI_Reduce_scatter_block_c(input, output, INT64_MAX, MPI_INT, MPI_SUM, world), MPI_ERR_COUNT,
                 "overflow");
}
