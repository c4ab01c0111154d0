/* A profiler to preload. It wraps C's functions, and one of Fortran's too, as real tools do. */
#include <mpi.h>
#include <stdio.h>

static int barriers, sends, commits;

void pmpi_barrier_(MPI_Fint* comm, MPI_Fint* ierror);

void mpi_barrier_(MPI_Fint* comm, MPI_Fint* ierror)
{
    barriers++;
    pmpi_barrier_(comm, ierror);
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request)
{
    sends++;
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Type_commit(MPI_Datatype* datatype)
{
    commits++;
    return PMPI_Type_commit(datatype);
}

int MPI_Finalize(void)
{
    printf("barriers %d sends %d commits %d\n", barriers, sends, commits);
    return PMPI_Finalize();
}
