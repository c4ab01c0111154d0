/* Prints its rank, and which library it runs on. It is both C and C++. */
#include <mpi.h>

#include <stdio.h>

int main(int argc, char** argv)
{
    int rank;
    int size;
    int length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_library_version(version, &length);
    printf("%d of %d: %s\n", rank, size, version);
    return MPI_Finalize();
}
