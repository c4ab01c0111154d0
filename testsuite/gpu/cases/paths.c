// ranks: 2
// transports: shm
// driver: stand-in
/* Which way the data goes within a node, by the stand-in's counts. */
#include "buffers.h"

enum { BYTES = LARGE * sizeof(int) };

static const char* const names[] = {"copies", "launches", "opens", "to_host"};
static long counted[LENGTH(names)];

static void begin_counting(void)
{
    for (int index = 0; index < LENGTH(names); index++) {
        counted[index] = stand_in_count(names[index]);
    }
    MPI_Barrier(WORLD);
}

/* Each is the sum over both ranks. */
static void expect_counts(int line, const long* expected)
{
    for (int index = 0; index < LENGTH(names); index++) {
        counted[index] = stand_in_count(names[index]) - counted[index];
    }
    MPI_Allreduce(MPI_IN_PLACE, counted, LENGTH(names), MPI_LONG, MPI_SUM, WORLD);
    for (int index = 0; index < LENGTH(names); index++) {
        harness_equal(line, names[index], counted[index], expected[index]);
    }
}

#define EXPECT_COUNTS(call, ...)                                                                             \
    (begin_counting(), (call), expect_counts(__LINE__, (const long[]){__VA_ARGS__}))

static void send_from_0(struct buffer buffer, int count, MPI_Datatype type)
{
    if (rank == 0) {
        MPI_Send(buffer.data, count, type, 1, 0, WORLD);
    } else {
        MPI_Recv(buffer.data, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASE(a_long_message_is_one_copy_and_its_handle_is_opened_once)
{
    const struct buffer device = filled_in(DEVICE, LARGE, 0);
    const struct buffer pinned = filled_in(PINNED, LARGE, 0);
    EXPECT_COUNTS(send_from_0(device, LARGE, MPI_INT), 1, 0, 1, 0);
    EXPECT_COUNTS(send_from_0(device, LARGE, MPI_INT), 1, 0, 0, 0);
    EXPECT_COUNTS(send_from_0(rank == 0 ? device : pinned, LARGE, MPI_INT), 1, 0, 0, BYTES);
    EXPECT_COUNTS(send_from_0(rank == 0 ? pinned : device, LARGE, MPI_INT), 1, 0, 1, 0);
    release(device);
    release(pinned);
}

CASE(a_short_message_is_one_copy_at_each_end)
{
    const struct buffer device = filled_in(DEVICE, 2, 0);
    EXPECT_COUNTS(send_from_0(device, 2, MPI_INT), 2, 0, 0, 8);
    EXPECT_COUNTS(MPI_Allreduce(MPI_IN_PLACE, device.data, 2, MPI_INT, MPI_SUM, WORLD), 4, 0, 0, 16);
    release(device);
}

CASE(the_small_blocks_of_an_alltoall_leave_the_device_together)
{
    const struct buffer out = filled_in(DEVICE, 2, 0);
    const struct buffer in = blank_in(DEVICE, 2);
    EXPECT_COUNTS(MPI_Alltoall(out.data, 1, MPI_INT, in.data, 1, MPI_INT, WORLD), 4, 0, 0, 16);
    EXPECT_EQUAL(((int*)download(in))[1 - rank], element(1 - rank, 0, rank));
    release(out);
    release(in);
}

CASE(a_face_of_an_array_is_one_kernel_at_each_end)
{
    const int sizes[] = {128, 128, 16};
    const int face[] = {126, 126, 1};
    const int starts[] = {1, 1, 1};
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, face, starts, MPI_ORDER_C, MPI_INT, &type);
    MPI_Type_commit(&type);
    const struct buffer array = filled_in(DEVICE, 128 * 128 * 16, 0);
    send_from_0(array, 1, type);
    EXPECT_COUNTS(send_from_0(array, 1, type), 0, 2, 0, 0);
    release(array);
    MPI_Type_free(&type);
}

CASE(a_long_allreduce_stays_on_the_devices)
{
    const struct buffer in = filled_in(DEVICE, 8 * LARGE, 0);
    const struct buffer out = blank_in(DEVICE, 8 * LARGE);
    EXPECT_COUNTS(MPI_Allreduce(in.data, out.data, 8 * LARGE, MPI_INT, MPI_MAX, WORLD), 4, 2, 4, 0);
    EXPECT_MESSAGE(download(out), 8 * LARGE, 1, 0);
    release(in);
    release(out);
}

CASE(a_buffer_that_is_allocated_again_and_again_is_always_mapped)
{
    for (int round = 0; round < 20; round++) {
        const struct buffer device = filled_in(DEVICE, LARGE, round);
        EXPECT_COUNTS(send_from_0(device, LARGE, MPI_INT), 1, 0, 1, 0);
        EXPECT_MESSAGE(download(device), LARGE, 0, round);
        release(device);
    }
}

/* Only Moor's own block, from the face above, stays open. */
CASE(the_mapping_of_freed_memory_is_closed)
{
    long open = 2;
    for (const double end = MPI_Wtime() + 10; open > 1 && MPI_Wtime() < end;) {
        open = stand_in_count("opens") - stand_in_count("closes");
        MPI_Allreduce(MPI_IN_PLACE, &open, 1, MPI_LONG, MPI_SUM, WORLD);
    }
    EXPECT_EQUAL(open, 1);
}

/* Managed memory is packed into the sender's pool. The first sends fill that, and a datatype must still work.
 */
CASE(a_pool_that_small_messages_have_filled_serves_a_large_one_afterwards)
{
    enum { MESSAGES = 130, COUNT = 1 << 20, LONGER = 16 * COUNT };
    const struct buffer managed = filled_in(MANAGED, LONGER, 0);
    const struct buffer device = blank_in(DEVICE, LONGER);
    MPI_Request requests[MESSAGES];
    for (int index = 0; index < MESSAGES && rank == 0; index++) {
        MPI_Isend(managed.data, COUNT, MPI_INT, 1, 1, WORLD, &requests[index]);
    }
    MPI_Datatype pairs;
    MPI_Type_vector(5, 2, 3, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    send_from_0(rank == 0 ? managed : device, 1, pairs);
    EXPECT_EQUAL(((int*)download(device))[13], rank == 0 ? -1 : element(0, 0, 13));
    MPI_Type_free(&pairs);
    for (int index = 0; index < MESSAGES; index++) {
        if (rank == 0) {
            MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(device.data, COUNT, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        }
    }
    EXPECT_COUNTS(send_from_0(rank == 0 ? managed : device, LONGER, MPI_INT), 2, 0, 0, 0);
    release(managed);
    release(device);
}
