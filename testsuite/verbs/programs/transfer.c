/* transfer BYTES [secret]: two ranks send each other that many bytes, and check every one.
 *
 * With "secret", rank 0 sends from memory that no driver can pin, so that it cannot be registered.
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t word_at(size_t index, int rank)
{
    return (index + 1) * 0x9e3779b97f4a7c15U + rank;
}

static uint64_t* secret_memory(size_t bytes)
{
    const int file = (int)syscall(SYS_memfd_secret, 0);
    void* memory = file < 0 || ftruncate(file, (off_t)bytes) != 0
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) {
        perror("memfd_secret");
        MPI_Abort(MPI_COMM_WORLD, 97);
    }
    return memory;
}

int main(int count, char** words)
{
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const size_t length = strtoul(words[1], NULL, 10) / sizeof(uint64_t);
    const char* option = count > 2 ? words[2] : "";

    const int is_secret = rank == 0 && strcmp(option, "secret") == 0;
    uint64_t* out = is_secret ? secret_memory(length * sizeof *out) : malloc(length * sizeof *out);
    uint64_t* in = calloc(length, sizeof *in);
    for (size_t index = 0; index < length; index++) {
        out[index] = word_at(index, rank);
    }
    MPI_Sendrecv(out, (int)length, MPI_UINT64_T, 1 - rank, 0, in, (int)length, MPI_UINT64_T, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t index = 0; index < length; index++) {
        if (in[index] != word_at(index, 1 - rank)) {
            fprintf(stderr, "word %zu from rank %d is wrong\n", index, 1 - rank);
            MPI_Abort(MPI_COMM_WORLD, 99);
        }
    }
    printf("right\n");
    free(in);
    if (!is_secret) {
        free(out);
    }
    MPI_Finalize();
    return 0;
}
