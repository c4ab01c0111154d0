// From the call that made a datatype to its layout.
#pragma once

#include "mpi/object/datatype.hpp"

#include <functional>

namespace moor::mpi {

// The datatypes that the recipe names get their layouts from `layout_of_part`, which keeps them alive. So
// one recipe gives both the layout in memory and that in a file with another representation.
Ref<const datatype::Layout> follow(const TypeContents& recipe,
                                   const std::function<const datatype::Layout&(Datatype&)>& layout_of_part);

} // namespace moor::mpi
