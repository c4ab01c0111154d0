/* glutton MEBIBYTES FILE: the last rank takes that much memory, prints "taken", and waits for the file. */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int take_and_wait(size_t bytes, const char* file)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    if (mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
        return 0;
    }
    puts("taken");
    fflush(stdout);
    for (int naps = 0; naps < 6000 && access(file, F_OK) != 0; naps++) {
        usleep(100000);
    }
    return access(file, F_OK) == 0;
}

int main(int count, char** words)
{
    int rank;
    int size;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1 && !take_and_wait(strtoul(words[1], NULL, 10) << 20, words[2])) {
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
