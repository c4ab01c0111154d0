// ranks: 1 3
// network ranks: 2
#include "messages.h"

static void free_pair(MPI_Request* pair)
{
    MPI_Request_free(&pair[0]);
    MPI_Request_free(&pair[1]);
}

/* The receiver's items are `spread` ints with gaps, or single ints if that is 0. */
static void transfer(int count, int send_partitions, int receive_partitions, int spread)
{
    int* out = blank(count);
    int* in = blank(2 * count);
    MPI_Datatype type = spread > 0 ? every_other(spread) : MPI_INT;
    MPI_Request pair[2];
    MPI_Precv_init(in, receive_partitions, count / receive_partitions / (spread > 0 ? spread : 1), type,
                   PREVIOUS, 9, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Psend_init(out, send_partitions, count / send_partitions, MPI_INT, NEXT, 9, WORLD, MPI_INFO_NULL,
                   &pair[1]);
    if (spread > 0) {
        MPI_Type_free(&type);
    }
    for (int round = 0; round < 3; round++) {
        MPI_Status statuses[2];
        MPI_Startall(2, pair);
        fill(out, count, round);
        for (int partition = send_partitions - 1; partition >= 0; partition--) {
            MPI_Pready(partition, pair[1]);
        }
        MPI_Waitall(2, pair, statuses);
        EXPECT_STATUS(statuses[0], PREVIOUS, 9, count);
        if (spread > 0) {
            EXPECT_SPREAD(in, count, PREVIOUS, round);
        } else {
            EXPECT_MESSAGE(in, count, PREVIOUS, round);
        }
    }
    free_pair(pair);
    free(out);
    free(in);
}

CASE(the_two_ends_may_be_partitioned_differently)
{
    transfer(0, 4, 2, 0);
    transfer(60, 1, 1, 0);
    transfer(60, 4, 6, 0);
    transfer(LARGE, 3, 1000, 0);
    transfer(LARGE, 1000, 3, 0);
}

CASE(a_senders_partition_may_end_inside_an_item_of_the_receiver)
{
    transfer(60, 4, 2, 5);
    transfer(60, 4, 2, 6);
    transfer(LARGE, 3, 2, 3);
}

CASE(a_partition_arrives_when_all_the_senders_that_it_overlaps_are_ready)
{
    int* out = filled(12, 0);
    int* in = blank(12);
    int arrived;
    MPI_Request pair[2];
    MPI_Precv_init(in, 3, 4, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Psend_init(out, 4, 3, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &pair[1]);
    MPI_Parrived(pair[0], 0, &arrived);
    EXPECT(arrived); /* as is true of any inactive request */

    MPI_Startall(2, pair);
    MPI_Pready_range(2, 3, pair[1]);
    for (arrived = 0; !arrived;) {
        MPI_Parrived(pair[0], 2, &arrived);
    }
    EXPECT_EQUAL(in[8], element(PREVIOUS, 0, 8));
    EXPECT_EQUAL(in[11], element(PREVIOUS, 0, 11));
    MPI_Parrived(pair[0], 1, &arrived);
    EXPECT(!arrived);
    MPI_Test(&pair[1], &arrived, MPI_STATUS_IGNORE);
    EXPECT(!arrived);

    MPI_Barrier(WORLD);
    MPI_Pready_list(2, (const int[]){1, 0}, pair[1]);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    EXPECT_MESSAGE(in, 12, PREVIOUS, 0);
    free_pair(pair);
    free(out);
    free(in);
}

CASE(requests_pair_up_in_the_order_of_their_creation_and_never_meet_plain_messages)
{
    int out[3] = {10, 11, 12};
    int in[3] = {0, 0, 0};
    int found;
    MPI_Request pairs[3][2];
    for (int index = 0; index < 3; index++) {
        MPI_Psend_init(&out[index], 1, 1, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &pairs[index][1]);
        MPI_Precv_init(&in[index], 1, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, &pairs[index][0]);
        if (index == 0) {
            free_pair(pairs[0]);
        }
    }
    for (int index = 2; index > 0; index--) {
        MPI_Start(&pairs[index][1]);
        MPI_Pready(0, pairs[index][1]);
    }
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
    for (int index = 1; index < 3; index++) {
        MPI_Start(&pairs[index][0]);
        MPI_Waitall(2, pairs[index], MPI_STATUSES_IGNORE);
        free_pair(pairs[index]);
    }
    EXPECT(in[0] == 0 && in[1] == 11 && in[2] == 12);
}

CASE(the_null_process_is_a_valid_peer)
{
    int data[2] = {1, 2};
    MPI_Request pair[2];
    MPI_Status statuses[2];
    MPI_Precv_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Psend_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &pair[1]);
    MPI_Startall(2, pair);
    MPI_Pready_range(0, 1, pair[1]);
    MPI_Waitall(2, pair, statuses);
    EXPECT_STATUS(statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    free_pair(pair);
}

CASE(misuse_is_refused_and_a_short_buffer_is_truncated)
{
    int* out = filled(8, 0);
    int* in = blank(5);
    int flag;
    MPI_Request pair[2];
    EXPECT_ERROR(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, pair),
                 MPI_ERR_RANK, "source is " BY_INTERFACE("-2", "-1"));
    EXPECT_ERROR(MPI_Psend_init(out, -1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, pair), MPI_ERR_ARG,
                 "partitions is -1");
    EXPECT_ERROR(MPI_Psend_init(out, 4, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, pair),
                 MPI_ERR_COUNT, "overflow");

    MPI_Precv_init(in, 1, 5, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Psend_init(out, 4, 2, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &pair[1]);
    EXPECT_ERROR(MPI_Pready(0, pair[1]), MPI_ERR_REQUEST, "has not been started");
    MPI_Startall(2, pair);
    EXPECT_ERROR(MPI_Pready(0, pair[0]), MPI_ERR_REQUEST, "not from MPI_Psend_init");
    EXPECT_ERROR(MPI_Parrived(pair[1], 0, &flag), MPI_ERR_REQUEST, "not from MPI_Precv_init");
    EXPECT_ERROR(MPI_Pready(4, pair[1]), MPI_ERR_ARG, "partition is 4, but the request has 4");
    EXPECT_ERROR(MPI_Cancel(&pair[0]), MPI_ERR_REQUEST, "cannot be cancelled");
    MPI_Pready_range(0, 3, pair[1]);
    EXPECT_ERROR(MPI_Pready(1, pair[1]), MPI_ERR_ARG, "marked ready before");
    EXPECT_ERROR(MPI_Wait(&pair[0], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE,
                 "has 32 bytes, but the buffer has room for 20");
    MPI_Wait(&pair[1], MPI_STATUS_IGNORE);
    EXPECT_MESSAGE(in, 5, PREVIOUS, 0);
    free_pair(pair);
    free(out);
    free(in);
}
