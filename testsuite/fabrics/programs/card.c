// Prints the domain of each rank's first endpoint, which is on the card that the rank was assigned.
#include "fabric.h"

#include <mpi.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    puts(strict_symbol("strict_first_domain"));
    return MPI_Finalize();
}
