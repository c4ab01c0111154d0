/* busy SECONDS: rank 1 stays out of MPI for that long, while rank 0 sends more than a socket's buffer holds.
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { messages = 1000, length = 250 };

int main(int count, char** words)
{
    int rank;
    int data[length] = {0};
    int right = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    sleep(rank == 1 ? atoi(words[1]) : 1);
    for (int number = 0; number < messages; number++) {
        if (rank == 0) {
            data[length - 1] = number;
            MPI_Send(data, length, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, length, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            right += data[length - 1] == number;
        }
    }
    MPI_Finalize();
    if (rank == 1) {
        printf("%d right\n", right);
    }
    return 0;
}
