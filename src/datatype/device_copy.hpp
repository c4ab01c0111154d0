// Copies between streams of which one or both are in device memory. Call these with the library's lock held.
//
// The driver copies contiguous data, and a kernel scattered data. What neither can reach, such as pageable
// memory, goes in parts through the device's bounce buffer.
#pragma once

#include "datatype/shape_table.hpp"

namespace moor::datatype {

// A buffer from some offset in its stream on, and the memory that it is in.
struct Placed {
    Buffer buffer;
    memory::Location location = {};
    Bytes offset = 0;

    // Its runs are in several kinds of memory, or on several devices, as a datatype of addresses allows.
    bool is_mixed = false;

    bool is_on_device() const { return location.is_on_device(); }

    Placed after(Bytes size) const { return {buffer, location, offset + size, is_mixed}; }
};

// Looks up bytes [offset, offset + size) of the stream.
Placed place(const Buffer& buffer, Bytes offset, Bytes size);

// For memory whose kind is known: a block of a pool, or another process's allocation.
Placed place_bytes(const std::byte* address, Bytes size, memory::Kind kind, memory::Device* device = nullptr);

void copy(const Placed& to, const Placed& from, Bytes size);

// A copy that may still be under way. Its memory must stay in place until it is done.
class PendingCopy {
public:
    PendingCopy() = default;

    // If the device cannot do it alone, it is done at once.
    PendingCopy(memory::Queue queue, const Placed& to, const Placed& from, Bytes size);

    bool is_done() const { return device_ == nullptr || device_->has_passed(queue_, mark_); }
    void wait() const;

private:
    memory::Device* device_ = nullptr;
    memory::Queue queue_ = {};
    memory::Device::Mark mark_ = 0;
    std::array<Ref<const ShapeTable>, 2> tables_;
};

} // namespace moor::datatype
