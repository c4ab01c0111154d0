// The symbols, other than MPI's functions, that binaries built for MPICH import.
#include "mpi/abi/abi.hpp"

namespace {

// Only their addresses matter.
int unweighted;
int weights_empty;
int all_variables;
MPI_Fint ignored_fortran_statuses[2][MPI_F_STATUS_SIZE];
MPI_F08_status ignored_f08_statuses[2];

} // namespace

#pragma GCC visibility push(default)

int* const MPI_UNWEIGHTED = &unweighted;
int* const MPI_WEIGHTS_EMPTY = &weights_empty;
MPI_Fint* MPI_F_STATUS_IGNORE = ignored_fortran_statuses[0];
MPI_Fint* MPI_F_STATUSES_IGNORE = ignored_fortran_statuses[1];
MPI_F08_status* MPI_F08_STATUS_IGNORE = &ignored_f08_statuses[0];
MPI_F08_status* MPI_F08_STATUSES_IGNORE = &ignored_f08_statuses[1];
MPIR_T_pvar_handle_s* const MPI_T_PVAR_ALL_HANDLES = reinterpret_cast<MPI_T_pvar_handle>(&all_variables);

int MPIR_Dup_fn(MPI_Comm, int, void*, void* value_in, void* value_out, int* flag)
{
    *static_cast<void**>(value_out) = value_in;
    *flag = 1;
    return MPI_SUCCESS;
}

#pragma GCC visibility pop
