// Turns Fortran's arguments into C's, for the generated entry points. The classes are made as temporaries in
// the C call's argument list, and hand their results back when that call has returned.
//
// A LOGICAL of gfortran's or flang's is C's 0 or 1, a status has C's layout, and a handle is C's number.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

namespace moor::fortran {

// The common blocks of mpif.h and `use mpi`.
struct FirstBlock {
    MPI_Fint bottom;
    MPI_Fint in_place;
    MPI_Fint status_ignore[MPI_F_STATUS_SIZE];
};

struct SecondBlock {
    MPI_Fint statuses_ignore[MPI_F_STATUS_SIZE];
    MPI_Fint errcodes_ignore;
};

struct TextBlock {
    char argvs_null;
    char argv_null;
};

// Only their addresses matter. The loader may bind these names to the program's copies: see sentinels.hpp.
#pragma GCC visibility push(default)
extern FirstBlock first_block asm("mpipriv1_");
extern SecondBlock second_block asm("mpipriv2_");
extern TextBlock text_block asm("mpiprivc_");
extern MPI_Fint unweighted asm("mpifcmb5_");
extern MPI_Fint weights_empty asm("mpifcmb9_");
extern MPI_Fint buffer_automatic asm("mpifcmba_");

// Those of mpi_f08, which the generated module mpi_f08_link_constants defines.
extern MPI_Fint f08_bottom asm("MPIR_F08_MPI_BOTTOM");
extern MPI_Fint f08_in_place asm("MPIR_F08_MPI_IN_PLACE");
extern MPI_F08_status f08_status_ignore asm("MPIR_F08_MPI_STATUS_IGNORE_OBJ");
extern MPI_F08_status f08_statuses_ignore asm("MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
extern MPI_Fint f08_errcodes_ignore asm("__mpi_f08_link_constants_MOD_mpi_errcodes_ignore");
extern char f08_argvs_null asm("__mpi_f08_link_constants_MOD_mpi_argvs_null");
extern char f08_argv_null asm("__mpi_f08_link_constants_MOD_mpi_argv_null");
extern MPI_Fint f08_unweighted asm("__mpi_f08_link_constants_MOD_mpi_unweighted");
extern MPI_Fint f08_weights_empty asm("__mpi_f08_link_constants_MOD_mpi_weights_empty");
extern MPI_Fint f08_buffer_automatic asm("__mpi_f08_link_constants_MOD_mpi_buffer_automatic");
#pragma GCC visibility pop

// These put C's special values in the place of Fortran's.
void* c_buffer(void* buffer);
MPI_Status* c_status(MPI_Status* status);
int* c_weights(int* weights);
int* c_errcodes(int* errcodes);

// In mpi_f08, ierror may be absent.
inline void give(MPI_Fint* ierror, int code)
{
    if (ierror != nullptr) {
        *ierror = code;
    }
}

// A place in an array of requests, which Fortran counts from 1.
class Index {
public:
    explicit Index(int* index) : index_(index) { *index = MPI_UNDEFINED; }
    ~Index() { *index_ += *index_ != MPI_UNDEFINED ? 1 : 0; }
    operator int*() { return index_; }

private:
    int* index_;
};

// Likewise, as many as the call puts in `count`.
class Indices {
public:
    Indices(int* indices, int* count) : indices_(indices), count_(count) { *count = MPI_UNDEFINED; }
    ~Indices();
    operator int*() { return indices_; }

private:
    int* indices_;
    int* count_;
};

// MPI_File has the type of a pointer but the bits of its Fortran handle. That is also why a Fortran error
// handler can be given a pointer to one.
inline MPI_File c_file(MPI_Fint file)
{
    return reinterpret_cast<MPI_File>(static_cast<std::uintptr_t>(static_cast<unsigned>(file)));
}

class File {
public:
    File(MPI_Fint* handle, MPI_File first) : handle_(handle), file_(first) {}
    ~File() { *handle_ = static_cast<MPI_Fint>(reinterpret_cast<std::uintptr_t>(file_)); }
    operator MPI_File*() { return &file_; }

private:
    MPI_Fint* handle_;
    MPI_File file_;
};

// The calls of MPI-1 hold addresses and displacements in a plain INTEGER.
class NarrowAddress {
public:
    explicit NarrowAddress(int* result) : result_(result) {}
    ~NarrowAddress() { *result_ = static_cast<int>(address_); }
    operator MPI_Aint*() { return &address_; }

private:
    int* result_;
    MPI_Aint address_ = 0;
};

std::vector<MPI_Aint> widened(const int* displacements, int count);

// Before mpi_f08, detaching a buffer does not give its address, and the argument may be too small for one.
struct DiscardedAddress {
    operator void*() { return &address; }

    void* address = nullptr;
};

} // namespace moor::fortran
