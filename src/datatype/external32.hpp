// The standard's portable representation: big-endian, IEEE, and of fixed sizes.
#pragma once

#include "datatype/layout.hpp"

namespace moor::datatype {

// Both convert `count` items, which take count * external_size(layout) bytes. An integer that is wider in
// memory than in external32 keeps its least significant bytes.
void pack_external(const void* origin, Count count, const Layout& layout, std::byte* to);
void unpack_external(void* origin, Count count, const Layout& layout, const std::byte* from);

} // namespace moor::datatype
