/* Sums terms of very different magnitudes with each reduction, for short and long vectors. Each rank prints
 * "RANK NODE NEIGHBOURS SHARED OWN": how many ranks share its memory, a digest of the results that all ranks
 * get, and a digest of those that it alone gets. */
#include <mpi.h>

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST = 80000 };

static uint64_t digest(uint64_t state, const double* values, int count)
{
    const unsigned char* bytes = (const unsigned char*)values;
    for (size_t index = 0; index < count * sizeof(double); index++) {
        state = (state ^ bytes[index]) * 0x100000001b3;
    }
    return state;
}

int main(int argc, char** argv)
{
    static double terms[LONGEST];
    static double sums[LONGEST];
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    srand48(rank);
    for (int index = 0; index < LONGEST; index++) {
        const double digits = drand48() - 0.5;
        terms[index] = ldexp(digits, (int)(lrand48() % 50));
    }

    uint64_t shared = 1;
    uint64_t own = 1;
    for (int count = 80; count <= LONGEST; count *= 1000) {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        shared = digest(shared, sums, count);
        MPI_Reduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, size / 2, MPI_COMM_WORLD);
        own = digest(own, sums, rank == size / 2 ? count : 0);
        MPI_Reduce_scatter_block(terms, sums, count / size, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        own = digest(own, sums, count / size);
        MPI_Scan(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        own = digest(own, sums, count);
    }

    char name[MPI_MAX_PROCESSOR_NAME];
    int length;
    int neighbours;
    MPI_Comm node;
    MPI_Get_processor_name(name, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    printf("%d %s %d %llx %llx\n", rank, name, neighbours, (unsigned long long)shared,
           (unsigned long long)own);
    return MPI_Finalize();
}
