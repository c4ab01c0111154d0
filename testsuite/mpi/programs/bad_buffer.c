/* bad_buffer CALL FLAW BYTES: rank 0 gives that call a buffer of which only the first quarter is sound.
 * It prints the buffer's address first.
 *
 *     CALL  send, receive, put, get, window (rank 1 puts into it), write or read (with MPI-IO)
 *     FLAW  unmapped, protected, read_only, or truncated (a mapped file that is too short)
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank;

static int is(const char* word, const char* other)
{
    return strcmp(word, other) == 0;
}

static void spoil(char* buffer, int size, const char* flaw)
{
    char* rest = buffer + size / 4;
    if (is(flaw, "truncated")) {
        const int empty = fileno(tmpfile());
        if (mmap(rest, size - size / 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, empty, 0) != rest) {
            abort();
        }
    } else if (is(flaw, "unmapped")) {
        munmap(rest, sysconf(_SC_PAGESIZE)); /* too small a gap for another mapping */
    } else {
        mprotect(rest, size - size / 4, is(flaw, "read_only") ? PROT_READ : PROT_NONE);
    }
    printf("%p\n", (void*)buffer);
    fflush(stdout);
}

/* The provider's own RMA is used from the second epoch on. */
static void access_window(const char* call, char* buffer, int size)
{
    const int origin = is(call, "window") ? 1 : 0;
    MPI_Win window;
    MPI_Win_create(buffer, rank == origin ? 0 : size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int epoch = 0; epoch < 2; epoch++) {
        const int bytes = epoch == 0 ? 8 : size;
        MPI_Win_fence(0, window);
        if (rank == origin && is(call, "get")) {
            MPI_Get(buffer, bytes, MPI_BYTE, 1 - origin, 0, bytes, MPI_BYTE, window);
        } else if (rank == origin) {
            MPI_Put(buffer, bytes, MPI_BYTE, 1 - origin, 0, bytes, MPI_BYTE, window);
        }
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void access_file(const char* call, char* buffer, int size)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, size);
    if (is(call, "write")) {
        MPI_File_write(file, buffer, size, MPI_BYTE, MPI_STATUS_IGNORE);
    } else {
        MPI_File_read(file, buffer, size, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
}

int main(int count, char** words)
{
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char* call = words[1];
    const int size = atoi(words[3]);
    char* buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        spoil(buffer, size, words[2]);
    }

    if (is(call, "write") || is(call, "read")) {
        access_file(call, buffer, size);
    } else if (!is(call, "send") && !is(call, "receive")) {
        access_window(call, buffer, size);
    } else if (is(call, "send") == (rank == 0)) {
        MPI_Request request;
        MPI_Isend(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
