/* overlap BYTES FILE: rank 0 starts a send of that many bytes, and stays outside MPI until the file exists.
 * Rank 1 prints "received" once it has checked them all.
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char** words)
{
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int size = (int)strtol(words[1], NULL, 10);
    unsigned char* bytes = calloc(size, 1);

    /* The ranks connect, which needs both. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        for (int index = 0; index < size; index++) {
            bytes[index] = (unsigned char)(index % 251);
        }
        MPI_Request request;
        MPI_Isend(bytes, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        while (access(words[2], F_OK) != 0) {
            usleep(20000);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int index = 0; index < size; index++) {
            if (bytes[index] != index % 251) {
                fprintf(stderr, "byte %d is wrong\n", index);
                MPI_Abort(MPI_COMM_WORLD, 99);
            }
        }
        printf("received\n");
        fflush(stdout);
    }
    free(bytes);
    MPI_Finalize();
    return 0;
}
