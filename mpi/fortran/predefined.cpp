// The procedures and variables that Fortran has and the function table lacks.
#include "mpi/fortran/arguments.hpp"
#include "mpi/fortran/callbacks.hpp"

// Exports `function` under one more name.
#define ALSO(function, name) [[gnu::alias(#function)]] decltype(function) name

// Under the names that mpif.h gives with either of gfortran's conventions.
#define EXTERNAL(function, name)                                                                             \
    ALSO(function, name##_);                                                                                 \
    ALSO(function, name##__)

// Also under the name that MPICH's mpi_f08 gives.
#define CALLBACK(function, name)                                                                             \
    EXTERNAL(function, name);                                                                                \
    ALSO(function, __mpi_f08_callbacks_MOD_##name)

namespace moor::fortran {
extern "C" {

void copy_nothing(MPI_Fint*, MPI_Fint*, void*, void*, void*, MPI_Fint* flag, MPI_Fint* ierror)
{
    *flag = 0;
    *ierror = MPI_SUCCESS;
}

void copy_address(MPI_Fint*, MPI_Fint*, void*, const MPI_Aint* in, MPI_Aint* out, MPI_Fint* flag,
                  MPI_Fint* ierror)
{
    *out = *in;
    *flag = 1;
    *ierror = MPI_SUCCESS;
}

void copy_integer(MPI_Fint*, MPI_Fint*, void*, const MPI_Fint* in, MPI_Fint* out, MPI_Fint* flag,
                  MPI_Fint* ierror)
{
    *out = *in;
    *flag = 1;
    *ierror = MPI_SUCCESS;
}

void delete_nothing(MPI_Fint*, MPI_Fint*, void*, void*, MPI_Fint* ierror)
{
    *ierror = MPI_SUCCESS;
}

// Only a mark, which no program may call.
void convert_nothing(void*, MPI_Fint*, void*, void*, MPI_Offset*, MPI_Aint*, MPI_Fint* ierror)
{
    *ierror = MPI_ERR_CONVERSION;
}

// MPI_F_sync_reg does its job by being a call that the compiler cannot see into.
void do_nothing() {}

#pragma GCC visibility push(default)

EXTERNAL(copy_nothing, mpi_null_copy_fn);
CALLBACK(copy_nothing, mpi_comm_null_copy_fn);
CALLBACK(copy_nothing, mpi_type_null_copy_fn);
CALLBACK(copy_nothing, mpi_win_null_copy_fn);
EXTERNAL(copy_integer, mpi_dup_fn);
CALLBACK(copy_address, mpi_comm_dup_fn);
CALLBACK(copy_address, mpi_type_dup_fn);
CALLBACK(copy_address, mpi_win_dup_fn);
EXTERNAL(delete_nothing, mpi_null_delete_fn);
CALLBACK(delete_nothing, mpi_comm_null_delete_fn);
CALLBACK(delete_nothing, mpi_type_null_delete_fn);
CALLBACK(delete_nothing, mpi_win_null_delete_fn);
CALLBACK(convert_nothing, mpi_conversion_fn_null);
CALLBACK(convert_nothing, mpi_conversion_fn_null_c);

EXTERNAL(do_nothing, mpi_f_sync_reg);
EXTERNAL(do_nothing, pmpi_f_sync_reg);
ALSO(do_nothing, mpi_f_sync_reg_f08ts_);
ALSO(do_nothing, pmpi_f_sync_reg_f08ts_);
ALSO(do_nothing, pmpir_f_sync_reg_f08ts_);

// Tools that wrap MPICH's Fortran calls in C find the constants through these. The loader has set them.
ALSO(do_nothing, mpirinitf_);
int MPIR_F_NeedInit = 0;
void* MPIR_F_MPI_BOTTOM = &first_block.bottom;
void* MPIR_F_MPI_IN_PLACE = &first_block.in_place;
void* MPIR_F_MPI_UNWEIGHTED = &unweighted;
void* MPIR_F_MPI_WEIGHTS_EMPTY = &weights_empty;
void* MPIR_F_MPI_BUFFER_AUTOMATIC = &buffer_automatic;
void* MPI_F_ERRCODES_IGNORE = &second_block.errcodes_ignore;
void* MPI_F_ARGV_NULL = &text_block.argv_null;
void* MPI_F_ARGVS_NULL = &text_block.argvs_null;

#pragma GCC visibility pop

} // extern "C"

// In a program that is not position-independent, each name has an address of its own.
bool is_null_conversion(ConversionProcedure* procedure)
{
    for (ConversionProcedure* const volatile null :
         {mpi_conversion_fn_null_, mpi_conversion_fn_null__, mpi_conversion_fn_null_c_,
          __mpi_f08_callbacks_MOD_mpi_conversion_fn_null, __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c}) {
        if (procedure == null) {
            return true;
        }
    }
    return false;
}

} // namespace moor::fortran
