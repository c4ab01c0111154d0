// User memory seen as a stream of packed bytes. This is all that the messaging layers know of datatypes.
#pragma once

#include "memory/driver_watch.hpp"
#include "util/copy.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <cstring>

namespace moor::datatype {

class Layout;

// The layout of contiguous bytes in device memory. Code that tests for a null layout thus never touches them.
extern const Layout device_run;

// A buffer owns nothing: its memory and layout must outlive every use. A send only reads the memory.
struct Buffer {
    std::byte* address = nullptr;
    Bytes size = 0; // when packed

    // Null if the data is the `size` bytes of host memory at `address`. Otherwise the data is as many items
    // of this layout as fit in `size`, and `address` is the origin of the first.
    const Layout* layout = nullptr;

    // Whether the CPU, the kernel or a NIC may take it as one run of bytes.
    bool is_plain() const { return layout == nullptr; }

    // Whether it is one run, in any kind of memory. Only such a buffer has parts.
    bool is_contiguous() const { return layout == nullptr || layout == &device_run; }
    Buffer part(Bytes offset, Bytes length) const { return {address + offset, length, layout}; }
};

// For memory that is certainly the host's. Layout::buffer and `bytes_at` are for the program's.
inline Buffer plain_bytes(const void* address, Bytes size)
{
    return {static_cast<std::byte*>(const_cast<void*>(address)), size, nullptr};
}

[[gnu::cold]] const Layout* locate_layout(const void* address, Bytes size, const Layout* layout);

// Finds out which kind of memory a buffer of the program's is in. Call it with the library's lock held.
inline Buffer located(Buffer buffer)
{
    if (memory::may_have_driver()) [[unlikely]] {
        buffer.layout = locate_layout(buffer.address, buffer.size, buffer.layout);
    }
    return buffer;
}

bool find_device_memory(const Buffer& buffer, Bytes offset, Bytes size);

// Whether any of bytes [offset, offset + size) of the stream are in device memory. Any thread may ask.
inline bool has_device_memory(const Buffer& buffer, Bytes offset, Bytes size)
{
    return !buffer.is_plain() && memory::has_seen_driver() && size != 0 &&
           find_device_memory(buffer, offset, size);
}

inline bool has_device_memory(const Buffer& buffer)
{
    return has_device_memory(buffer, 0, buffer.size);
}

void pack_scattered(const Buffer& from, Bytes offset, std::byte* to, Bytes size);
void unpack_scattered(const Buffer& to, Bytes offset, const std::byte* from, Bytes size);

// Both copy bytes [offset, offset + size) of the stream, to or from host memory. The range may start or end
// inside an element.
inline void pack(const Buffer& from, Bytes offset, std::byte* to, Bytes size)
{
    if (!from.is_plain()) {
        pack_scattered(from, offset, to, size);
    } else {
        copy_bytes(to, from.address + offset, size);
    }
}

inline void unpack(const Buffer& to, Bytes offset, const std::byte* from, Bytes size)
{
    if (!to.is_plain()) {
        unpack_scattered(to, offset, from, size);
    } else {
        copy_bytes(to.address + offset, from, size);
    }
}

// Copies the first `size` bytes of one stream into another.
void copy(const Buffer& to, const Buffer& from, Bytes size);

// The same from any offsets, if both are in host memory.
void copy_on_cpu(const Buffer& to, Bytes to_offset, const Buffer& from, Bytes from_offset, Bytes size);

} // namespace moor::datatype
