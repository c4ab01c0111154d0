// ranks: 2
// speed: slow
#define _GNU_SOURCE
#include "messages.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PIECE = 16 << 20, PIECES = 320, INTS = PIECE / sizeof(int) };

/* 5 GiB of addresses over two pieces of memory: one for the last piece, and one for all the others. */
static char* map_five_gibibytes(void)
{
    const int file = memfd_create("pieces", 0);
    EXPECT(ftruncate(file, 2L * PIECE) == 0);
    char* memory = mmap(NULL, (size_t)PIECES * PIECE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t piece = 0; piece < PIECES; piece++) {
        EXPECT(mmap(memory + piece * PIECE, PIECE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                    piece == PIECES - 1 ? PIECE : 0) != MAP_FAILED);
    }
    close(file);
    return memory;
}

static const MPI_Count bytes = (MPI_Count)PIECES * PIECE;

/* Rank 0's has a message at each end. */
static char* five_gibibytes(void)
{
    char* memory = map_five_gibibytes();
    if (rank == 0) {
        fill((int*)memory, INTS - 1, 1);
        fill((int*)(memory + bytes - PIECE), INTS - 1, 2);
        ((int*)memory)[INTS - 1] = ((int*)(memory + bytes))[-1] = -1;
    }
    return memory;
}

static void check_and_free(char* memory)
{
    EXPECT_MESSAGE((int*)memory, INTS - 1, 0, 1);
    EXPECT_MESSAGE((int*)(memory + bytes - PIECE), INTS - 1, 0, 2);
    munmap(memory, bytes);
}

CASE(a_message_of_five_gibibytes_arrives)
{
    char* memory = five_gibibytes();
    if (rank == 0) {
        MPI_Send_c(memory, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(memory, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        EXPECT_EQUAL(count, bytes);
    }
    check_and_free(memory);
}

CASE(so_does_a_broadcast)
{
    char* memory = five_gibibytes();
    MPI_Bcast_c(memory, bytes, MPI_BYTE, 0, WORLD);
    check_and_free(memory);
}

CASE(so_does_a_put)
{
    char* memory = five_gibibytes();
    MPI_Win win;
    MPI_Win_create_c(memory, bytes, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    if (rank == 0) {
        MPI_Put_c(memory, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win);
    }
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    check_and_free(memory);
}
