// ranks: 1 2 5
// network ranks: 3
// transports: shm network rxm rxd
#include "messages.h"

#include <limits.h>

/* In ints, on both sides of where a transport might change its protocol. */
static const int counts[] = {0, 1, 9, 10, 11, 250, 1024, 2047, 2049, 4100, 16384, 16420, 70000, LARGE};

/* Sends a message of each size around the ring, to a receive that is already posted. */
#define AROUND_THE_RING(receive, send)                                                                       \
    for (int step = 0; step < LENGTH(counts); step++) {                                                      \
        const int count = counts[step];                                                                      \
        int* out = filled(count, step);                                                                      \
        int* in = blank(count + 3);                                                                          \
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};                                      \
        MPI_Status statuses[2];                                                                              \
        receive(in, count + 3, MPI_INT, PREVIOUS, step, WORLD, &requests[0]);                                \
        MPI_Barrier(WORLD);                                                                                  \
        send;                                                                                                \
        MPI_Waitall(2, requests, statuses);                                                                  \
        EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);                          \
        EXPECT_STATUS(statuses[0], PREVIOUS, step, count);                                                   \
        EXPECT_MESSAGE(in, count, PREVIOUS, step);                                                           \
        free(out);                                                                                           \
        free(in);                                                                                            \
    }

#define MESSAGE out, count, MPI_INT, NEXT, step, WORLD

CASE(blocking_sends_of_every_mode_and_size_arrive_whole)
{
    AROUND_THE_RING(MPI_Irecv, MPI_Send(MESSAGE));
    AROUND_THE_RING(MPI_Irecv, MPI_Ssend(MESSAGE));
    AROUND_THE_RING(MPI_Irecv, MPI_Rsend(MESSAGE));
}

CASE(nonblocking_sends_of_every_mode_and_size_arrive_whole)
{
    AROUND_THE_RING(MPI_Irecv, MPI_Isend(MESSAGE, &requests[1]));
    AROUND_THE_RING(MPI_Irecv, MPI_Issend(MESSAGE, &requests[1]));
    AROUND_THE_RING(MPI_Irecv, MPI_Irsend(MESSAGE, &requests[1]));
}

CASE(the_large_count_forms_do_the_same)
{
    AROUND_THE_RING(MPI_Irecv_c, MPI_Send_c(MESSAGE));
    AROUND_THE_RING(MPI_Irecv_c, MPI_Ssend_c(MESSAGE));
    AROUND_THE_RING(MPI_Irecv_c, MPI_Rsend_c(MESSAGE));
    AROUND_THE_RING(MPI_Irecv_c, MPI_Isend_c(MESSAGE, &requests[1]));
    AROUND_THE_RING(MPI_Irecv_c, MPI_Issend_c(MESSAGE, &requests[1]));
    AROUND_THE_RING(MPI_Irecv_c, MPI_Irsend_c(MESSAGE, &requests[1]));
}

CASE(a_count_beyond_32_bits_is_not_cut_short)
{
    const MPI_Count huge = ((MPI_Count)1 << 32) + 1;
    int* out = filled(3, 0);
    int* in = blank(3);
    MPI_Request request;
    MPI_Status status;
    MPI_Isend(out, 3, MPI_INT, NEXT, 0, WORLD, &request);
    MPI_Recv_c(in, huge, MPI_INT, PREVIOUS, 0, WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_STATUS(status, PREVIOUS, 0, 3);
    EXPECT_MESSAGE(in, 3, PREVIOUS, 0);
    free(out);
    free(in);
}

CASE(messages_that_came_early_are_received_in_order_whatever_their_sizes)
{
    int* out[LENGTH(counts)];
    MPI_Request requests[LENGTH(counts)];
    for (int step = LENGTH(counts) - 1; step >= 0; step--) {
        out[step] = filled(counts[step], step);
        MPI_Isend(out[step], counts[step], MPI_INT, NEXT, step, WORLD, &requests[step]);
    }
    MPI_Barrier(WORLD);
    for (int step = LENGTH(counts) - 1; step >= 0; step--) {
        int* in = blank(counts[step]);
        MPI_Status status;
        MPI_Recv(in, counts[step], MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        EXPECT_STATUS(status, PREVIOUS, step, counts[step]);
        EXPECT_MESSAGE(in, counts[step], PREVIOUS, step);
        free(in);
    }
    MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
    for (int step = 0; step < LENGTH(counts); step++) {
        free(out[step]);
    }
}

CASE(a_synchronous_send_is_not_done_until_it_is_received)
{
    int value = 0;
    int done;
    MPI_Request request;
    MPI_Issend(&rank, 1, MPI_INT, NEXT, 0, WORLD, &request);
    MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    EXPECT(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&value, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(value, PREVIOUS);
}

CASE(the_largest_tag_is_usable)
{
    int* limit;
    int found;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &limit, &found);
    EXPECT(found && *limit == INT_MAX);
    MPI_Sendrecv(NULL, 0, MPI_INT, NEXT, *limit, NULL, 0, MPI_INT, PREVIOUS, MPI_ANY_TAG, WORLD, &status);
    EXPECT_STATUS(status, PREVIOUS, INT_MAX, 0);
}

CASE(a_transfer_survives_the_freeing_of_its_datatype_and_communicator)
{
    for (int count = 5; count <= LARGE; count *= 200) {
        int* out = filled(count, 0);
        int* in = blank(2 * count);
        MPI_Datatype spread = every_other(count);
        MPI_Comm comm;
        MPI_Request requests[2];
        MPI_Comm_dup(WORLD, &comm);
        MPI_Irecv(in, 1, spread, PREVIOUS, 0, comm, &requests[0]);
        MPI_Type_free(&spread);
        MPI_Barrier(WORLD);
        MPI_Issend(out, count, MPI_INT, NEXT, 0, comm, &requests[1]);
        MPI_Comm_free(&comm);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_SPREAD(in, count, PREVIOUS, 0);
        free(out);
        free(in);
    }
}

CASE(the_null_process_takes_and_gives_nothing_at_once)
{
    int value = 7;
    int found = 0;
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Issend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Test(&request, &found, MPI_STATUS_IGNORE);
    EXPECT(found);

    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &status);
    EXPECT_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &request);
    MPI_Wait(&request, memset(&status, 1, sizeof status));
    EXPECT_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Probe(MPI_PROC_NULL, 3, WORLD, memset(&status, 1, sizeof status));
    EXPECT_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);

    MPI_Improbe(MPI_PROC_NULL, 3, WORLD, &found, &message, MPI_STATUS_IGNORE);
    EXPECT(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, memset(&status, 1, sizeof status));
    EXPECT_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    EXPECT_EQUAL(message, MPI_MESSAGE_NULL);
    EXPECT_EQUAL(value, 7);
}

#define EXCHANGE(call)                                                                                       \
    for (int count = 1; count <= LARGE; count *= 60) {                                                       \
        int* out = filled(count, 4);                                                                         \
        int* in = filled(count, 4);                                                                          \
        MPI_Request request = MPI_REQUEST_NULL;                                                              \
        MPI_Status status;                                                                                   \
        call;                                                                                                \
        if (request != MPI_REQUEST_NULL) {                                                                   \
            MPI_Wait(&request, &status);                                                                     \
        }                                                                                                    \
        EXPECT_STATUS(status, PREVIOUS, 8, count);                                                           \
        EXPECT_MESSAGE(in, count, PREVIOUS, 4);                                                              \
        free(out);                                                                                           \
        free(in);                                                                                            \
    }

#define BOTH out, count, MPI_INT, NEXT, 8, in, count, MPI_INT, MPI_ANY_SOURCE, 8, WORLD
#define REPLACED in, count, MPI_INT, NEXT, 8, PREVIOUS, MPI_ANY_TAG, WORLD

CASE(every_form_of_sendrecv_shifts_data_around_a_ring_without_deadlock)
{
    EXCHANGE(MPI_Sendrecv(BOTH, &status));
    EXCHANGE(MPI_Sendrecv_c(BOTH, &status));
    EXCHANGE(MPI_Isendrecv(BOTH, &request));
    EXCHANGE(MPI_Isendrecv_c(BOTH, &request));
    EXCHANGE(MPI_Sendrecv_replace(REPLACED, &status));
    EXCHANGE(MPI_Sendrecv_replace_c(REPLACED, &status));
    EXCHANGE(MPI_Isendrecv_replace(REPLACED, &request));
    EXCHANGE(MPI_Isendrecv_replace_c(REPLACED, &request));
}

CASE(sendrecv_replace_leaves_the_gaps_of_a_datatype_alone)
{
    int* data = blank(2 * LARGE);
    for (int index = 0; index < LARGE; index++) {
        data[2 * index] = element(rank, 0, index);
    }
    MPI_Datatype spread = every_other(LARGE);
    MPI_Sendrecv_replace(data, 1, spread, NEXT, 0, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_SPREAD(data, LARGE, PREVIOUS, 0);
    MPI_Type_free(&spread);
    free(data);
}

CASE(a_probe_tells_of_a_message_and_leaves_it)
{
    int found = 1;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    EXPECT(!found);
    MPI_Barrier(WORLD);

    int* out = filled(LARGE, 0);
    int* in = blank(LARGE);
    MPI_Request request;
    MPI_Isend(out, LARGE, MPI_INT, NEXT, 5, WORLD, &request);
    while (!found) {
        MPI_Iprobe(MPI_ANY_SOURCE, 5, WORLD, &found, &status);
    }
    EXPECT_STATUS(status, PREVIOUS, 5, LARGE);
    MPI_Probe(PREVIOUS, MPI_ANY_TAG, WORLD, memset(&status, 0, sizeof status));
    EXPECT_STATUS(status, PREVIOUS, 5, LARGE);
    MPI_Recv(in, LARGE, MPI_INT, PREVIOUS, 5, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_MESSAGE(in, LARGE, PREVIOUS, 0);
    free(out);
    free(in);
}

CASE(a_claimed_message_matches_nothing_else_and_can_be_received_out_of_order)
{
    const int sizes[] = {2, LARGE, 3, LARGE + 1};
    int* out[4];
    int* in[4];
    MPI_Request requests[6];
    MPI_Message messages[4];
    MPI_Status status;
    for (int index = 0; index < 4; index++) {
        out[index] = filled(sizes[index], index);
        in[index] = blank(sizes[index]);
        MPI_Isend(out[index], sizes[index], MPI_INT, NEXT, 1, WORLD, &requests[index]);
    }
    for (int index = 0; index < 4; index++) {
        int found = index < 2;
        if (found) {
            MPI_Mprobe(MPI_ANY_SOURCE, 1, WORLD, &messages[index], &status);
        }
        while (!found) {
            MPI_Improbe(PREVIOUS, MPI_ANY_TAG, WORLD, &found, &messages[index], &status);
        }
        EXPECT_STATUS(status, PREVIOUS, 1, sizes[index]);
    }
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);

    MPI_Imrecv(in[3], sizes[3], MPI_INT, &messages[3], &requests[4]);
    MPI_Imrecv_c(in[2], sizes[2], MPI_INT, &messages[2], &requests[5]);
    MPI_Mrecv_c(in[1], sizes[1], MPI_INT, &messages[1], MPI_STATUS_IGNORE);
    MPI_Mrecv(in[0], sizes[0], MPI_INT, &messages[0], &status);
    EXPECT_STATUS(status, PREVIOUS, 1, 2);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    for (int index = 0; index < 4; index++) {
        EXPECT_EQUAL(messages[index], MPI_MESSAGE_NULL);
        EXPECT_MESSAGE(in[index], sizes[index], PREVIOUS, index);
        free(out[index]);
        free(in[index]);
    }
}

static int was_cancelled(MPI_Request* request)
{
    int cancelled;
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

CASE(a_cancelled_receive_leaves_the_message_to_the_next_one)
{
    int first = -1;
    int second = -1;
    MPI_Request requests[2];
    MPI_Irecv(&first, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &requests[0]);
    MPI_Irecv(&second, 1, MPI_INT, PREVIOUS, 0, WORLD, &requests[1]);
    EXPECT(was_cancelled(&requests[0]));
    MPI_Barrier(WORLD);
    MPI_Ssend(&rank, 1, MPI_INT, NEXT, 0, WORLD);
    MPI_Barrier(WORLD);
    EXPECT(!was_cancelled(&requests[1]));
    EXPECT(first == -1 && second == PREVIOUS);
}

CASE(a_send_is_either_cancelled_or_delivered)
{
    int* data = filled(LARGE, 0);
    for (int count = 1; count <= LARGE; count *= 60) {
        for (int synchronous = 0; synchronous < 2; synchronous++) {
            MPI_Request request;
            (synchronous ? MPI_Issend : MPI_Isend)(data, count, MPI_INT, NEXT, 1, WORLD, &request);
            int cancelled = was_cancelled(&request);
            EXPECT(cancelled || !synchronous);
            int found;
            MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, NEXT, 2, PREVIOUS, 2, WORLD, MPI_STATUS_IGNORE);
            MPI_Iprobe(PREVIOUS, 1, WORLD, &found, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(found, !cancelled);
            if (found) {
                MPI_Recv(data, count, MPI_INT, PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
            }
            MPI_Barrier(WORLD);
        }
    }
    free(data);
}

CASE(a_truncated_receive_fills_its_buffer_and_no_more)
{
    for (int count = 10; count <= LARGE; count *= 30) {
        int* out = filled(count, 0);
        int* in = blank(count / 2);
        char words[100];
        snprintf(words, sizeof words, "MPI_Recv: the message from rank %d with tag 6 has %d bytes", PREVIOUS,
                 4 * count);
        MPI_Request request;
        MPI_Status status;
        MPI_Isend(out, count, MPI_INT, NEXT, 6, WORLD, &request);
        EXPECT_ERROR(MPI_Recv(in, count / 2, MPI_INT, PREVIOUS, 6, WORLD, &status), MPI_ERR_TRUNCATE, words);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT_STATUS(status, PREVIOUS, 6, count / 2);
        EXPECT_MESSAGE(in, count / 2, PREVIOUS, 0);
        free(out);
        free(in);
    }
}

CASE(persistent_requests_of_every_mode_carry_fresh_data_at_each_start)
{
    for (int count = 1; count <= LARGE; count *= 500) {
        int* out = blank(count);
        int* in = blank(count);
        MPI_Request receives[2];
        MPI_Request sends[8];
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Recv_init(in, count, MPI_INT, PREVIOUS, 3, WORLD, &receives[0]);
        MPI_Recv_init_c(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receives[1]);
        MPI_Send_init(out, count, MPI_INT, NEXT, 3, WORLD, &sends[0]);
        MPI_Send_init_c(out, count, MPI_INT, NEXT, 3, WORLD, &sends[1]);
        MPI_Ssend_init(out, count, MPI_INT, NEXT, 3, WORLD, &sends[2]);
        MPI_Ssend_init_c(out, count, MPI_INT, NEXT, 3, WORLD, &sends[3]);
        MPI_Rsend_init(out, count, MPI_INT, NEXT, 3, WORLD, &sends[4]);
        MPI_Rsend_init_c(out, count, MPI_INT, NEXT, 3, WORLD, &sends[5]);
        MPI_Bsend_init(out, count, MPI_INT, NEXT, 3, WORLD, &sends[6]);
        MPI_Bsend_init_c(out, count, MPI_INT, NEXT, 3, WORLD, &sends[7]);
        for (int round = 0; round < 16; round++) {
            MPI_Request pair[2] = {receives[round % 2], sends[round % 8]};
            MPI_Status statuses[2];
            fill(out, count, round);
            MPI_Start(&pair[0]);
            MPI_Barrier(WORLD);
            MPI_Startall(1, &pair[1]);
            MPI_Waitall(2, pair, statuses);
            EXPECT(pair[0] == receives[round % 2] && pair[1] == sends[round % 8]);
            EXPECT_STATUS(statuses[0], PREVIOUS, 3, count);
            EXPECT_MESSAGE(in, count, PREVIOUS, round);
        }
        for (int index = 0; index < 10; index++) {
            MPI_Request_free(index < 8 ? &sends[index] : &receives[index - 8]);
        }
        void* detached;
        int detached_size;
        MPI_Buffer_detach(&detached, &detached_size);
        free(out);
        free(in);
    }
}

CASE(a_persistent_receive_can_be_started_again_after_it_was_cancelled)
{
    int value = -1;
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(&value, 1, MPI_INT, PREVIOUS, 0, WORLD, &request);
    MPI_Start(&request);
    EXPECT(was_cancelled(&request));
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    MPI_Send(&rank, 1, MPI_INT, NEXT, 0, WORLD);
    MPI_Wait(&request, &status);
    EXPECT_STATUS(status, PREVIOUS, 0, 1);
    EXPECT_EQUAL(value, PREVIOUS);
    MPI_Request_free(&request);
}

CASE(freed_requests_still_deliver_their_messages)
{
    enum { MESSAGES = 40, COUNT = 20000 };
    int* out = filled(COUNT, 0);
    int* in = blank(COUNT);
    for (int index = 0; index < MESSAGES; index++) {
        MPI_Request request;
        MPI_Issend(out, COUNT, MPI_INT, NEXT, index, WORLD, &request);
        MPI_Request_free(&request);
        EXPECT_EQUAL(request, MPI_REQUEST_NULL);
    }
    for (int index = 0; index < MESSAGES; index++) {
        MPI_Recv(memset(in, 0, COUNT * sizeof(int)), COUNT, MPI_INT, PREVIOUS, index, WORLD,
                 MPI_STATUS_IGNORE);
        EXPECT_MESSAGE(in, COUNT, PREVIOUS, 0);
    }
    MPI_Barrier(WORLD);
    free(out);
    free(in);
}
