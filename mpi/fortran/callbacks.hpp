// The callbacks of generalized requests and data representations. C is given these functions, and the
// program's subroutines as their extra state. Operators and error handlers are called alike in both
// languages.
#pragma once

#include <mpi.h>

namespace moor::fortran {

using QueryProcedure = void(MPI_Aint* extra_state, MPI_Status* status, MPI_Fint* ierror);
using FreeProcedure = void(MPI_Aint* extra_state, MPI_Fint* ierror);
using CancelProcedure = void(MPI_Aint* extra_state, MPI_Fint* complete, MPI_Fint* ierror);

// Programs that were written for MPICH expect the subroutines to get the very variable that they passed.
void* request_state(QueryProcedure* query, FreeProcedure* free, CancelProcedure* cancel,
                    MPI_Aint* extra_state);

int query_request(void* state, MPI_Status* status);
int free_request(void* state);
int cancel_request(void* state, int complete);

using ConversionProcedure = void(void* userbuf, MPI_Fint* datatype, void* count, void* filebuf,
                                 MPI_Offset* position, MPI_Aint* extra_state, MPI_Fint* ierror);
using ExtentProcedure = void(MPI_Fint* datatype, MPI_Aint* extent, MPI_Aint* extra_state, MPI_Fint* ierror);

struct Representation {
    ConversionProcedure* read;
    ConversionProcedure* write;
    ExtentProcedure* extent;
    MPI_Aint extra_state;
};

// A representation lasts as long as the process.
void* representation_state(const Representation& representation);

int representation_extent(MPI_Datatype datatype, MPI_Aint* extent, void* state);

// MPI_CONVERSION_FN_NULL, under any of its names.
bool is_null_conversion(ConversionProcedure* procedure);

template <ConversionProcedure* Representation::*direction, class Count>
int convert(void* userbuf, MPI_Datatype datatype, Count count, void* filebuf, MPI_Offset position,
            void* state)
{
    auto& representation = *static_cast<Representation*>(state);
    MPI_Fint code = MPI_SUCCESS;
    (representation.*direction)(userbuf, &datatype, &count, filebuf, &position, &representation.extra_state,
                                &code);
    return code;
}

} // namespace moor::fortran
