// The tree that describes where a layout's bytes are. It ignores elements and bounds, so different
// descriptions of the same bytes normalize to the same few nodes.
#pragma once

#include "util/ids.hpp"
#include "util/ref.hpp"

#include <vector>

namespace moor::datatype {

// A node's origin is its first byte in packing order. A null child stands for one contiguous run. Shape is a
// literal type, so that a predefined layout can have one. Only Piece and Layout own shapes.
struct Shape {
    enum class Kind : std::uint8_t {
        strided,  // `count` equal blocks, `stride` apart
        indexed,  // `count` equal blocks, at `offsets`
        sequence, // `count` different blocks, at `offsets`
    };

    Kind kind = Kind::strided;
    Count count = 0;
    const Bytes* offsets = nullptr;

    // For equal blocks.
    Bytes stride = 0;
    Bytes block_size = 0;
    const Shape* child = nullptr;

    // For a sequence.
    const Bytes* starts = nullptr;          // in the packed stream, with the total size as one more entry
    const Shape* const* children = nullptr; // null if every block is a run

    const RefCounted* owner = nullptr; // of this node and its arrays; null if the node is permanent

    Bytes size() const { return kind == Kind::sequence ? starts[count] : count * block_size; }

    void retain() const
    {
        if (owner != nullptr) {
            owner->retain();
        }
    }

    void release() const
    {
        if (owner != nullptr) {
            owner->release();
        }
    }
};

// A shape at an offset. With a null shape, it is one contiguous run.
struct Piece {
    Bytes offset = 0;
    Bytes size = 0;
    Ref<const Shape> shape;
};

// Both return the simplest tree that they can. The caller must check that sizes and offsets fit in 64 bits.
Piece repeat(const Piece& piece, Count count, Bytes stride);
Piece concatenate(std::vector<Piece> pieces);

} // namespace moor::datatype
