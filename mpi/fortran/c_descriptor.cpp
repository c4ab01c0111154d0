#include "mpi/fortran/c_descriptor.hpp"

#include <algorithm>
#include <span>

namespace moor::fortran {
namespace {

// What a descriptor of gfortran's says of a type(*).
constexpr signed char assumed_type = 11;

} // namespace

NativeDescriptor::NativeDescriptor(const void* descriptor)
{
    // Where a CDescriptor has its type, a Descriptor has the top bits of the element's size. The procedure's
    // name does not tell which it is: gfortran 8 passes a Descriptor even to bind(C).
    const auto* array = static_cast<const CDescriptor*>(descriptor);
    if (std::ranges::all_of(array->type_and_attribute, [](std::uint8_t each) { return each == 0; })) {
        result_ = static_cast<const Descriptor*>(descriptor);
        return;
    }

    const std::span dimensions(array->dimensions, array->rank);
    const auto element = std::max<std::ptrdiff_t>(array->element_size, 1);
    const bool is_in_elements = std::ranges::all_of(
        dimensions, [&](const CDescriptor::Dimension& each) { return each.stride % element == 0; });

    translated_.first_element = array->first_element;
    translated_.offset = 0;
    translated_.element_size = array->element_size;
    translated_.version = is_in_elements ? 0 : Descriptor::with_strides_in_bytes;
    translated_.rank = array->rank;
    translated_.type = assumed_type;
    translated_.attribute = 0;
    translated_.span = is_in_elements ? element : 1;
    for (int i = 0; i < array->rank; i++) {
        translated_.dimensions[i] = {dimensions[i].stride / translated_.span, 0, dimensions[i].extent - 1};
    }
}

} // namespace moor::fortran
