/* spawn_merge [CHILDREN]: spawns copies of itself, merges with them, broadcasts, and finalizes at once.
 * Each process that has the right data prints "RANK SIZE" of the merged communicator, after MPI_Finalize. */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

enum { count = 1000 };

int main(int argc, char** argv)
{
    MPI_Comm parent;
    MPI_Comm other;
    MPI_Comm all;
    int rank;
    int size;
    int data[count];

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    other = parent;
    if (parent == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, argc > 1 ? atoi(argv[1]) : 20, MPI_INFO_NULL, 0,
                       MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    }
    MPI_Intercomm_merge(other, parent != MPI_COMM_NULL, &all);
    MPI_Comm_rank(all, &rank);
    MPI_Comm_size(all, &size);
    for (int index = 0; index < count; index++) {
        data[index] = rank == 0 ? index * 7 + size : -1;
    }
    MPI_Bcast(data, count, MPI_INT, 0, all);
    MPI_Finalize();

    for (int index = 0; index < count; index++) {
        if (data[index] != index * 7 + size) {
            fprintf(stderr, "rank %d has %d at %d\n", rank, data[index], index);
            return 1;
        }
    }
    printf("%d %d\n", rank, size);
    return 0;
}
