// The buffers of mpi_f08, which may be array sections. MPI treats a section as if its elements were
// contiguous.
#pragma once

#include "mpi/fortran/shape.hpp"

namespace moor::fortran {

enum class Access { read, write };

// A section's elements, side by side.
struct Copy;

// Lasts for one call. A contiguous array is used where it lies.
class Section {
public:
    // A noncontiguous array is copied, and copied back after the call.
    Section(const Descriptor& array, Access access);

    // For a call that takes any datatype. The section is copied only if no datatype can describe it.
    Section(const Descriptor& array, Access access, MPI_Count count, MPI_Datatype datatype);

    Section(const Section&) = delete;
    ~Section();

    void* address() const { return address_; }
    MPI_Count count() const { return count_; }
    MPI_Datatype datatype() const { return datatype_; }
    bool is_copied() const { return copy_ != nullptr; }

    // If the call succeeded, attaches the copy, if any, to its request.
    void attach_to_request(int code, const MPI_Request* request);

private:
    void* address_;
    MPI_Count count_ = 0;
    MPI_Datatype datatype_ = MPI_DATATYPE_NULL;
    bool is_described_ = false;
    Copy* copy_ = nullptr; // owned
};

// An error code of class MPI_ERR_BUFFER, for a section that needs a copy in a call that cannot keep one.
int section_refusal(const char* call);

} // namespace moor::fortran
