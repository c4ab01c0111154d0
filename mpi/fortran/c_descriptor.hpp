// The array descriptor that gfortran passes to a bind(C) procedure, and flang to any, and its translation
// into gfortran's own.
#pragma once

#include "mpi/fortran/shape.hpp"

#include <cstddef>
#include <cstdint>

namespace moor::fortran {

// What gfortran's and flang's CFI_cdesc_t have in common. The C++ compiler's ISO_Fortran_binding.h, if it has
// one, describes only one of them.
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
    std::uint8_t type_and_attribute[3]; // in an order that differs; the type is never 0
    Dimension dimensions[15];           // only `rank` of them exist
};

// A buffer of mpi_f08, whichever compiler has described it. It lasts for one call.
class NativeDescriptor {
public:
    // The argument is a CDescriptor or a Descriptor.
    explicit NativeDescriptor(const void* descriptor);
    NativeDescriptor(const NativeDescriptor&) = delete;

    const Descriptor& operator*() const { return *result_; }
    const Descriptor* operator->() const { return result_; }

private:
    Descriptor translated_;
    const Descriptor* result_ = &translated_;
};

} // namespace moor::fortran
