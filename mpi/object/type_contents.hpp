// Builds a datatype's layout from the arguments of its constructor.
#pragma once

#include "mpi/object/datatype.hpp"

#include <functional>

namespace moor::mpi {

// The constituent datatypes get their layouts from `layout_of_part`, which keeps them alive. So the same
// contents give either the memory layout or a file layout, such as that of external32.
Ref<const datatype::Layout>
build_layout(const TypeContents& contents,
             const std::function<const datatype::Layout&(Datatype&)>& layout_of_part);

} // namespace moor::mpi
