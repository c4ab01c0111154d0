/* The shortest job that proves its network: the ranks add up their numbers, and check the sum. */
#include <mpi.h>

int main(int count, char** words)
{
    int rank;
    int size;
    int sum;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return size > 1 && sum == size * (size - 1) / 2 ? 0 : 1;
}
