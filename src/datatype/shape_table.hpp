// A shape in a device's memory, in the form that its copy kernel reads; see memory/work.hpp.
#pragma once

#include "datatype/layout.hpp"
#include "datatype/shape.hpp"
#include "memory/device.hpp"

namespace moor::datatype {

class ShapeTable : public RefCounted {
public:
    // Recent tables are cached, so a datatype is uploaded once. Null if the pools have no room.
    static Ref<const ShapeTable> of(const Shape& shape, memory::Device& device);

    ShapeTable(const Shape& shape, memory::Device& device);

    const std::byte* address() const { return block_.get(); }
    std::int64_t root() const { return root_; }

    // The bitwise or of all its sizes and offsets.
    Bytes low_bits() const { return low_bits_; }

private:
    Ref<const Shape> shape_; // so that no other shape gets its address, which is its key in the cache
    memory::Block block_;
    std::int64_t root_ = 0;
    Bytes low_bits_ = 0;
};

} // namespace moor::datatype
