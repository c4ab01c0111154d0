// The standard's portable representation: big-endian, IEEE, and of fixed sizes.
#pragma once

#include "datatype/layout.hpp"

namespace moor::datatype {

// Both convert `count` items, which take count * external_size(layout) bytes. An integer that is wider in
// memory than in external32 keeps its least significant bytes.
void pack_external(const void* origin, Count count, const Layout& layout, std::byte* to);
void unpack_external(void* origin, Count count, const Layout& layout, const std::byte* from);

// The shortest piece of a stream after which its kinds of element repeat. The layout is not empty.
struct Period {
    Bytes size;
    Bytes external_size;
};

Period external_period(const Layout& layout);

// Converts bytes [offset, offset + size) of the packed stream of such items. Both are whole periods.
void convert_external(bool outwards, const Buffer& items, const Layout& layout, Bytes offset, Bytes size,
                      std::byte* external);

} // namespace moor::datatype
