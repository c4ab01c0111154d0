// Where the elements of a Fortran array section lie, and the two ways to give them to C: a datatype that
// describes them, or a contiguous copy.
#pragma once

#include "mpi/abi/mpich/section_copy.hpp"

#include <mpi.h>

#include <cstddef>
#include <vector>

namespace moor::fortran {

// What gfortran, since version 8, passes for `type(*), dimension(..)` to a procedure that is not bind(C).
struct Descriptor {
    struct Dimension {
        std::ptrdiff_t stride; // in elements, unless the version says otherwise
        std::ptrdiff_t lower_bound;
        std::ptrdiff_t upper_bound;

        std::ptrdiff_t extent() const { return upper_bound - lower_bound + 1; }
    };

    // The `version` of a descriptor that Moor has built for strides that are no multiple of the element size.
    static constexpr int with_strides_in_bytes = -1;

    std::ptrdiff_t stride_in_bytes(int dimension) const;

    void* first_element;
    std::size_t offset;
    std::size_t element_size;
    int version;
    signed char rank;
    signed char type;
    short attribute;
    std::ptrdiff_t span;
    Dimension dimensions[15]; // only `rank` of them exist
};

bool is_contiguous(const Descriptor& array);

class Shape {
public:
    // The array must not be contiguous.
    explicit Shape(const Descriptor& array);

    MPI_Aint size() const;
    void copy(char* contiguous, MPII_Section_direction direction, bool is_in_hook) const;

    // A committed datatype for the first `count` items of the section. It is null if the section has fewer,
    // or if an item would straddle a gap.
    MPI_Datatype describe(MPI_Count count, MPI_Datatype item) const;

private:
    using Level = MPII_Section_level;

    char* first_;
    MPI_Aint run_;              // the bytes that lie together
    std::vector<Level> levels_; // how the runs repeat, the fastest first
};

} // namespace moor::fortran
