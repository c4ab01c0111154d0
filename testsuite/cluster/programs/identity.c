/* The ranks add up their numbers, and each prints "RANK SIZE NODE APPNUM UNIVERSE_SIZE $PART". */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

static int attribute(int key)
{
    int* value;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

int main(int count, char** words)
{
    char node[MPI_MAX_PROCESSOR_NAME];
    int length;
    int rank;
    int size;
    int sum;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    const char* part = getenv("PART");
    printf("%d %d %s %d %d %s\n", rank, size, node, attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE),
           part != NULL ? part : "-");
    MPI_Finalize();
    return sum == size * (size - 1) / 2 ? 0 : 1;
}
