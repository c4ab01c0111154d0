// Conversion to and from external32, the standard's portable representation: big-endian, IEEE, and with fixed
// sizes.
#pragma once

#include "datatype/layout.hpp"

namespace moor::datatype {

// Both convert `count` items, which take count * external_size(layout) bytes. An integer that is wider in
// memory than in external32 keeps its least significant bytes.
void pack_external(const void* origin, Count count, const Layout& layout, std::byte* to);
void unpack_external(void* origin, Count count, const Layout& layout, const std::byte* from);

// The length after which a stream's type signature repeats, in memory and in external32.
struct Period {
    Bytes size;
    Bytes external_size;
};

// The layout must not be empty.
Period external_period(const Layout& layout);

// Converts bytes [offset, offset + size) of the items' packed stream, to external32 if `is_packing` and
// otherwise from it. The offset and the size must be whole periods.
void convert_external(bool is_packing, const Buffer& items, const Layout& layout, Bytes offset, Bytes size,
                      std::byte* external);

} // namespace moor::datatype
