// Cases for two ranks on the strict provider: what the provider's cache of registrations is spared.
#include "../../mpi/harness.h"
#include "fabric.h"

#include <sys/mman.h>

enum { KIB = 1 << 10, LONG = 256 * KIB };

static void ping_pong(const void* sent, void* received, int length)
{
    if (rank == 0) {
        MPI_Send(sent, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Recv(received, length, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) {
        MPI_Send(sent, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

// The registrations of ten ping-pongs that follow a first one.
static int64_t warm_registrations(const void* sent, void* received, int length)
{
    ping_pong(sent, received, length);
    const int64_t before = counted().registrations;
    for (int round = 0; round < 10; round++) {
        ping_pong(sent, received, length);
    }
    return counted().registrations - before;
}

// Under a limit, the two buffers may together be as large as the cache.
CASE(a_warm_ping_pong_registers_nothing)
{
    const char* limit = getenv("FI_MR_CACHE_MAX_SIZE");
    const int longest = limit != NULL ? atoi(limit) / 2 : 16 * LONG;
    EXPECT(longest >= LONG);
    for (int round = 0; round < 100; round++) { // a busy peer is given a ring, which is registered once
        MPI_Barrier(MPI_COMM_WORLD);
    }
    char* sent = calloc(longest, 1);
    char* received = calloc(longest, 1);
    for (int length = longest; length >= 16 * KIB; length /= 2) {
        EXPECT_EQUAL(warm_registrations(sent, received, length), 0);
    }
    free(sent);
    free(received);
}

CASE(a_message_from_read_only_memory_arrives_and_evicts_nothing)
{
    static char writable[2][LONG];
    char* constant = mmap(NULL, LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(constant, 7, LONG);
    mprotect(constant, LONG, PROT_READ);

    int64_t warm = 0;
    for (int round = 0; round < 10; round++) {
        warm = round == 2 ? counted().registrations : warm;
        ping_pong(constant, writable[1], LONG);
        EXPECT(memcmp(constant, writable[1], LONG) == 0);
        ping_pong(writable[0], writable[1], LONG);
    }
    EXPECT_EQUAL(counted().registrations, warm);
}
