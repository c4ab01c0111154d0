// User memory seen as a stream of packed bytes. This is all that the messaging layers know of datatypes.
#pragma once

#include "util/copy.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <cstring>

namespace moor::datatype {

class Layout;

// A buffer owns nothing: its memory and layout must outlive every use. A send only reads the memory.
struct Buffer {
    std::byte* address = nullptr;
    Bytes size = 0; // when packed

    // Null if the data is the `size` bytes at `address`. Otherwise the data is as many items of this layout
    // as fit in `size`, and `address` is the origin of the first.
    const Layout* layout = nullptr;

    bool is_contiguous() const { return layout == nullptr; }
};

inline Buffer plain_bytes(const void* address, Bytes size)
{
    return {static_cast<std::byte*>(const_cast<void*>(address)), size, nullptr};
}

void pack_scattered(const Buffer& from, Bytes offset, std::byte* to, Bytes size);
void unpack_scattered(const Buffer& to, Bytes offset, const std::byte* from, Bytes size);

// Both copy bytes [offset, offset + size) of the stream. The range may start or end inside an element.
inline void pack(const Buffer& from, Bytes offset, std::byte* to, Bytes size)
{
    if (!from.is_contiguous()) {
        pack_scattered(from, offset, to, size);
    } else {
        copy_bytes(to, from.address + offset, size);
    }
}

inline void unpack(const Buffer& to, Bytes offset, const std::byte* from, Bytes size)
{
    if (!to.is_contiguous()) {
        unpack_scattered(to, offset, from, size);
    } else {
        copy_bytes(to.address + offset, from, size);
    }
}

// Copies the first `size` bytes of one stream into another.
void copy(const Buffer& to, const Buffer& from, Bytes size);

} // namespace moor::datatype
