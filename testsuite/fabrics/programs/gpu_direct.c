// Cases for two ranks on the strict provider and the stand-in for CUDA's driver: rank 0 sends large messages
// to rank 1, with GPU memory at one end or both. An argument must choose the cases that suit the job.
#include "../../gpu/cuda.h"
#include "../../mpi/harness.h"
#include "fabric.h"

#include <stdbool.h>

enum { MIB = 1 << 20, LONG = 3 * MIB + 5 };

// A bit for each rank whose buffer is in a GPU.
enum ends { FROM_GPU = 1, TO_GPU = 2, BETWEEN_GPUS = 3 };

// A sender may have exposed a message that its receiver then wants through the host.
enum way { DIRECT = 1, COPIED = 2, EXPOSED_BUT_COPIED = 3 };

struct buffer {
    void* address;
    unsigned char* bytes; // where the CPU reaches it
    bool is_in_gpu;
};

// Each rank takes the GPU of its number, after MPI_Init.
static struct buffer new_buffer(enum ends ends, int length)
{
    struct buffer buffer = {.is_in_gpu = (ends >> rank & 1) != 0};
    if (!buffer.is_in_gpu) {
        buffer.address = buffer.bytes = calloc(length, 1);
        return buffer;
    }
    CUcontext context;
    EXPECT(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, rank) == 0 && cuCtxSetCurrent(context) == 0);
    EXPECT_EQUAL(cuMemAlloc_v2(&buffer.address, length), 0);
    buffer.bytes = stand_in_backing(buffer.address);
    return buffer;
}

static void free_buffer(struct buffer buffer)
{
    if (buffer.is_in_gpu) {
        EXPECT_EQUAL(cuMemFree_v2(buffer.address), 0);
    } else {
        free(buffer.address);
    }
}

// It is never 0, and its period divides no stripe.
static unsigned char byte_at(int offset, int message)
{
    return 1 + (offset + message) % 251;
}

// Returns the number of the message, which is the same at both ends.
static int prepare(struct buffer buffer, int length)
{
    static int message;
    message++;
    for (int offset = 0; offset < length; offset++) {
        buffer.bytes[offset] = rank == 0 ? byte_at(offset, message) : 0;
    }
    return message;
}

static MPI_Request start(struct buffer buffer, int length)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(buffer.address, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(buffer.address, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    return request;
}

static void expect_message(struct buffer buffer, int length, int message)
{
    for (int offset = 0; offset < length; offset++) {
        EXPECT_EQUAL(buffer.bytes[offset], byte_at(offset, message));
    }
}

// The bytes of this rank's GPU memory that the cards have been given. A sender exposes them on each card.
static int64_t direct_bytes(void)
{
    const char* cards = getenv("STRICT_CARDS");
    return rank == 0 ? counted().gpu_bytes_exposed / (cards != NULL ? atoi(cards) : 1) : counted().gpu_bytes;
}

static long copied_bytes(void)
{
    return stand_in_count(rank == 0 ? "to_host" : "to_device");
}

// Expects all of a buffer that is in a GPU to take that way.
static void pass_message(struct buffer buffer, int length, enum way way)
{
    const int message = prepare(buffer, length);
    const int64_t direct = direct_bytes();
    const long copied = copied_bytes();
    MPI_Request request = start(buffer, length);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(buffer, length, message);
    EXPECT_EQUAL(direct_bytes() - direct, buffer.is_in_gpu && (way & DIRECT) != 0 ? length : 0);
    EXPECT_EQUAL(copied_bytes() - copied, buffer.is_in_gpu && (way & COPIED) != 0 ? length : 0);
    EXPECT_EQUAL(counted().cuda_calls, 0);
}

static void pass_messages(enum ends ends, enum way way)
{
    const struct buffer buffer = new_buffer(ends, LONG);
    for (int length = LONG; length > MIB / 8; length /= 4) {
        pass_message(buffer, length, way);
    }
    free_buffer(buffer);
}

static void pass_all_kinds(enum way way)
{
    for (enum ends ends = FROM_GPU; ends <= BETWEEN_GPUS; ends++) {
        pass_messages(ends, way);
    }
}

CASE(direct_messages_arrive_whole_with_no_copy)
{
    pass_all_kinds(DIRECT);
}

CASE(direct_messages_that_came_before_their_receives_arrive_too)
{
    const struct buffer buffer = new_buffer(BETWEEN_GPUS, LONG);
    if (rank == 1) {
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    pass_message(buffer, LONG, DIRECT);
    free_buffer(buffer);
}

CASE(direct_messages_are_registered_once_for_each_allocation_at_an_address)
{
    for (int round = 0; round < 100; round++) { // a busy peer is given a ring, which is registered once
        MPI_Barrier(MPI_COMM_WORLD);
    }
    void* address = NULL;
    for (int round = 0; round < 3; round++) {
        const struct buffer buffer = new_buffer(BETWEEN_GPUS, LONG);
        EXPECT(round == 0 || buffer.address == address);
        address = buffer.address;

        const int64_t cold = counted().registrations;
        pass_message(buffer, LONG, DIRECT);
        const int64_t warm = counted().registrations;
        pass_message(buffer, LONG, DIRECT);
        EXPECT(warm > cold && counted().registrations == warm);
        free_buffer(buffer);
    }
}

CASE(direct_messages_reach_a_receiver_with_gaps)
{
    enum { BLOCK = 1024 };
    MPI_Datatype gaps;
    MPI_Type_vector(MIB / BLOCK, BLOCK, 2 * BLOCK, MPI_BYTE, &gaps);
    MPI_Type_commit(&gaps);
    for (enum ends ends = FROM_GPU; ends <= BETWEEN_GPUS; ends++) {
        const struct buffer buffer = new_buffer(ends, 2 * MIB);
        const int message = prepare(buffer, 2 * MIB);
        if (rank == 0) {
            MPI_Send(buffer.address, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer.address, 1, gaps, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            for (int offset = 0; offset < MIB; offset++) {
                const unsigned char* place = buffer.bytes + offset + offset / BLOCK * BLOCK;
                EXPECT(place[0] == byte_at(offset, message) && place[BLOCK] == 0);
            }
        }
        free_buffer(buffer);
    }
    MPI_Type_free(&gaps);
}

CASE(direct_messages_are_truncated_at_the_end_of_the_receive)
{
    const struct buffer buffer = new_buffer(BETWEEN_GPUS, LONG);
    const int message = prepare(buffer, LONG);
    if (rank == 0) {
        MPI_Send(buffer.address, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        EXPECT_ERROR(MPI_Recv(buffer.address, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                     MPI_ERR_TRUNCATE, "");
        expect_message(buffer, MIB, message);
        EXPECT_EQUAL(buffer.bytes[MIB], 0);
    }
    free_buffer(buffer);
}

CASE(direct_messages_are_never_in_memory_from_a_pool)
{
    free_buffer(new_buffer(BETWEEN_GPUS, 1)); // for its context
    struct buffer buffer = {.is_in_gpu = true};
    EXPECT_EQUAL(cuMemAllocAsync(&buffer.address, LONG, NULL), 0);
    buffer.bytes = stand_in_backing(buffer.address);
    pass_message(buffer, LONG, COPIED);
    free_buffer(buffer);
}

CASE(direct_messages_can_be_cancelled)
{
    const struct buffer buffer = new_buffer(BETWEEN_GPUS, LONG);
    if (rank == 0) {
        const int64_t exposed = counted().exposed_bytes;
        MPI_Request request = start(buffer, LONG);
        MPI_Status status;
        int is_cancelled;
        EXPECT(counted().exposed_bytes >= exposed + LONG);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        EXPECT(is_cancelled && counted().exposed_bytes < exposed + LONG);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    pass_message(buffer, LONG, DIRECT);
    free_buffer(buffer);
}

CASE(messages_go_through_the_host_if_nothing_is_asked)
{
    pass_all_kinds(COPIED);
    EXPECT_EQUAL(counted().hmem_queries, 0);
}

CASE(messages_arrive_although_registration_is_refused)
{
    const bool is_refused = getenv("STRICT_HMEM") != NULL;
    EXPECT(counted().hmem_queries > 0);
    pass_messages(FROM_GPU, is_refused ? COPIED : DIRECT);
    pass_messages(TO_GPU, is_refused ? COPIED : DIRECT);
    pass_messages(BETWEEN_GPUS, is_refused || rank == 1 ? COPIED : EXPOSED_BUT_COPIED);
    EXPECT_EQUAL(counted().gpu_refusals, is_refused ? 1 : 0);
}

// The receiver must need several reads for the message, as under a limit on locked memory.
static void cut_within_a_message(enum ends ends, const char* fault, enum way afterwards)
{
    enum { LONGEST = 40 * MIB };
    const struct buffer buffer = new_buffer(ends, LONGEST);
    const int message = prepare(buffer, LONGEST);
    MPI_Request request = start(buffer, LONGEST);
    if (rank == 1) {
        for (int is_done = 0; buffer.bytes[0] == 0;) {
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        }
        EXPECT_EQUAL(buffer.bytes[LONGEST - 1], 0);
        ((void (*)(void))strict_symbol(fault))();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_message(buffer, LONGEST, message);
    EXPECT(!buffer.is_in_gpu || (direct_bytes() > 0 && copied_bytes() > 0 && copied_bytes() < LONGEST));
    pass_message(buffer, LONG, afterwards);
    free_buffer(buffer);
}

CASE(a_cut_within_a_message_from_a_gpu_loses_nothing)
{
    cut_within_a_message(FROM_GPU, "strict_cut", COPIED);
}

CASE(a_cut_within_a_message_to_a_gpu_loses_nothing)
{
    cut_within_a_message(TO_GPU, "strict_cut", COPIED);
}

CASE(a_cut_within_a_message_between_gpus_loses_nothing)
{
    cut_within_a_message(BETWEEN_GPUS, "strict_cut", COPIED);
}

CASE(after_a_failed_read_the_new_connection_reaches_the_gpus_too)
{
    cut_within_a_message(BETWEEN_GPUS, "strict_break_endpoints", DIRECT);
}
