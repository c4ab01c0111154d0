// Attributes across the languages. One that Fortran sets is an integer, which C must see as a pointer to that
// integer. One that C sets is a pointer, which Fortran must see as its address.
//
// `Integer` is MPI_Aint, or int for the calls of MPI-1.
#pragma once

#include <mpi.h>

namespace moor::fortran {

// Gives the pointer that stands for the value in C.
void* box(MPI_Aint value);

// In MPICH's interface a predefined key is one larger in Fortran than in C.
int c_keyval(int keyval);

MPI_Aint fortran_attribute(int keyval, void* attribute);

template <class Integer>
class AttributeResult {
public:
    AttributeResult(Integer* result, int keyval) : result_(result), keyval_(keyval) {}

    ~AttributeResult()
    {
        if (attribute_ != this) {
            *result_ = static_cast<Integer>(fortran_attribute(keyval_, attribute_));
        }
    }

    operator void*() { return &attribute_; }

private:
    Integer* result_;
    int keyval_;
    void* attribute_ = this; // until the call finds one
};

// The program's subroutines, for any type of object.
using CopyProcedure = void(MPI_Fint* object, MPI_Fint* keyval, void* extra_state, void* value_in,
                           void* value_out, MPI_Fint* flag, MPI_Fint* ierror);
using DeleteProcedure = void(MPI_Fint* object, MPI_Fint* keyval, void* value, void* extra_state,
                             MPI_Fint* ierror);

// C is given the two functions below as a key's callbacks, and this as their extra state.
void* keyval_state(CopyProcedure* copy, DeleteProcedure* destroy, MPI_Aint extra_state, bool is_narrow);

int copy_attribute(int object, int keyval, void* state, void* value_in, void* value_out, int* flag);
int delete_attribute(int object, int keyval, void* value, void* state);

} // namespace moor::fortran
