// ranks: 2 5
// network ranks: 3
// settings: MOOR_ASYNC_PROGRESS=on
#include "background.h"

#include <pthread.h>

#define WORLD MPI_COMM_WORLD

enum { LARGE = 1 << 19 };

static int outgoing[LARGE];
static int incoming[LARGE];

static void fill(int value)
{
    for (int index = 0; index < LARGE; index++) {
        outgoing[index] = value;
        incoming[index] = -1;
    }
}

static void expect_incoming(int count, int stride, int value)
{
    for (int index = 0; index < count; index += stride) {
        EXPECT_EQUAL(incoming[index], value);
    }
}

/* Data that is not contiguous needs both ends all the way. */
CASE(a_large_transfer_arrives_although_neither_end_makes_a_call)
{
    MPI_Datatype every_other;
    MPI_Request requests[2];
    MPI_Type_vector(LARGE / 2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    fill(rank);
    const int previous = (rank + size - 1) % size;
    MPI_Irecv(incoming, 1, every_other, previous, 0, WORLD, &requests[0]);
    MPI_Isend(outgoing, 1, every_other, (rank + 1) % size, 0, WORLD, &requests[1]);
    MPI_Type_free(&every_other);
    await_value(&incoming[LARGE - 2], previous);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_incoming(LARGE, 2, previous);
}

CASE(a_blocking_send_ends_while_its_receiver_makes_no_call)
{
    int note = 0;
    MPI_Request requests[2];
    fill(7);
    if (rank == 0) {
        MPI_Ssend(outgoing, LARGE, MPI_INT, 1, 0, WORLD);
        MPI_Send(&size, 1, MPI_INT, 1, 1, WORLD);
    } else if (rank == 1) {
        MPI_Irecv(incoming, LARGE, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Irecv(&note, 1, MPI_INT, 0, 1, WORLD, &requests[1]);
        await_value(&note, size);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        expect_incoming(LARGE, 1, 7);
    }
}

CASE(a_nonblocking_reduction_goes_through_all_its_steps)
{
    for (int count = 1; count <= LARGE; count *= 64) {
        MPI_Request request;
        fill(rank + 1);
        MPI_Iallreduce(outgoing, incoming, count, MPI_INT, MPI_SUM, WORLD, &request);
        await_value(&incoming[0], size * (size + 1) / 2);
        await_value(&incoming[count - 1], size * (size + 1) / 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_incoming(count, 1, size * (size + 1) / 2);
    }
}

CASE(so_does_a_persistent_one_each_time)
{
    MPI_Request request;
    MPI_Allreduce_init(outgoing, incoming, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int turn = 1; turn <= 20; turn++) {
        outgoing[0] = turn;
        incoming[0] = -1;
        MPI_Start(&request);
        await_value(&incoming[0], turn * size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

/* The receiver can post its receives only once it has heard from the sender. */
CASE(partitions_arrive_at_a_receiver_that_started_first)
{
    enum { partitions = 4 };
    MPI_Request request = MPI_REQUEST_NULL;
    fill(5);
    if (rank == 1) {
        MPI_Precv_init(incoming, partitions, LARGE / partitions, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL,
                       &request);
        MPI_Start(&request);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
        await_value(&incoming[LARGE - 1], 5);
    } else if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Psend_init(outgoing, partitions, LARGE / partitions, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL,
                       &request);
        MPI_Start(&request);
        MPI_Pready_range(0, partitions - 1, request);
    }
    if (rank < 2) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
        expect_incoming(rank == 1 ? LARGE : 0, 1, 5);
    }
}

static pthread_t main_thread;

static void add_in_main_thread(void* left, void* right, int* count, MPI_Datatype* type)
{
    EXPECT(pthread_equal(pthread_self(), main_thread) && *type == MPI_INT);
    for (int index = 0; index < *count; index++) {
        ((int*)right)[index] += ((int*)left)[index];
    }
}

CASE(an_operator_of_the_programs_waits_for_its_next_call)
{
    MPI_Op op;
    MPI_Request requests[3];
    main_thread = pthread_self();
    fill(1);
    MPI_Op_create(add_in_main_thread, 1, &op);
    MPI_Iallreduce(outgoing, incoming, 1, MPI_INT, op, WORLD, &requests[0]);
    MPI_Ireduce_scatter_block(outgoing, &incoming[1], 1, MPI_INT, op, WORLD, &requests[1]);
    MPI_Op_free(&op);
    MPI_Iallreduce(outgoing, &incoming[2], 1, MPI_INT, MPI_SUM, WORLD, &requests[2]);
    await_value(&incoming[2], size);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    expect_incoming(3, 1, size);
}

CASE(a_window_shares_the_thread_and_leaves_it_running)
{
    int cell = 0;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &win);
    EXPECT_EQUAL(progress_threads(), 1);
    MPI_Win_free(&win);
    EXPECT_EQUAL(progress_threads(), 1);
    so_does_a_persistent_one_each_time();
}
