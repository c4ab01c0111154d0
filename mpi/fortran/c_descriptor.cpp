#include "mpi/fortran/c_descriptor.hpp"

#include <algorithm>
#include <span>

namespace moor::fortran {
namespace {

// What a descriptor of gfortran's says of a type(*).
constexpr signed char assumed_type = 11;

} // namespace

NativeDescriptor::NativeDescriptor(const CDescriptor* array)
{
    // gfortran 8 can read a later one's modules, but passes its own descriptor even to bind(C). That has the
    // top bits of the element's size here.
    if (array->type == 0) {
        result_ = reinterpret_cast<const Descriptor*>(array);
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
