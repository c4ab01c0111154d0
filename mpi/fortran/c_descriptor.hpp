// The array descriptor that gfortran passes to a bind(C) procedure, and its translation into the other one.
#pragma once

#include "mpi/fortran/shape.hpp"

#include <cstddef>
#include <cstdint>

namespace moor::fortran {

// gfortran's CFI_cdesc_t. The C++ compiler need not be GCC, and may have another ISO_Fortran_binding.h.
struct CDescriptor {
    struct Dimension {
        std::ptrdiff_t lower_bound;
        std::ptrdiff_t extent;
        std::ptrdiff_t stride; // in bytes
    };

    void* first_element;
    std::size_t element_size;
    int version;
    std::int8_t rank;
    std::int8_t attribute;
    std::int16_t type;        // never 0
    Dimension dimensions[15]; // only `rank` of them exist
};

// Made as a temporary in a call's argument list.
class NativeDescriptor {
public:
    explicit NativeDescriptor(const CDescriptor* array);
    NativeDescriptor(const NativeDescriptor&) = delete;

    operator const Descriptor*() const { return result_; }

private:
    Descriptor translated_;
    const Descriptor* result_ = &translated_;
};

} // namespace moor::fortran
