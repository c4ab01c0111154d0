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

CASE(a_message_of_five_gibibytes_arrives)
{
    const MPI_Count bytes = (MPI_Count)PIECES * PIECE;
    char* memory = map_five_gibibytes();
    int* first = (int*)memory;
    int* last = (int*)(memory + bytes - PIECE);
    if (rank == 0) {
        fill(first, INTS - 1, 1);
        fill(last, INTS - 1, 2);
        first[INTS - 1] = last[INTS - 1] = -1;
        MPI_Send_c(memory, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(memory, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        EXPECT_EQUAL(count, bytes);
        EXPECT_MESSAGE(first, INTS - 1, 0, 1);
        EXPECT_MESSAGE(last, INTS - 1, 0, 2);
    }
    munmap(memory, bytes);
}
