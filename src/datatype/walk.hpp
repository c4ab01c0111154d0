// Visits the memory of any range of a packed stream, in order. There is no saved cursor, because finding the
// start costs only a division or a binary search at each level of the shape.
#pragma once

#include "datatype/layout.hpp"
#include "datatype/shape.hpp"

#include <algorithm>

namespace moor::datatype {

// Positions refer to memory, and offsets and sizes to the stream. A visitor derives from Walker and provides
// run(position, size). It may also replace strided_blocks and indexed_blocks with faster versions.
template <class Visitor>
class Walker {
public:
    void walk(const Layout& layout, Bytes origin, Bytes offset, Bytes size)
    {
        if (size == 0) {
            return;
        }
        const Layout::Description& description = layout.description();
        if (layout.is_contiguous()) {
            visitor().run(origin + description.true_lower_bound + offset, size);
            return;
        }
        const Shape items = {
            .stride = layout.extent(), .block_size = layout.size(), .child = description.shape};
        equal_blocks(items, origin + description.first_byte, offset, size);
    }

    void strided_blocks(const Shape& shape, Bytes position, Count count)
    {
        for (Count i = 0; i < count; i++) {
            range(shape.child, position + i * shape.stride, 0, shape.block_size);
        }
    }

    void indexed_blocks(const Shape& shape, Bytes origin, const Bytes* offsets, Count count)
    {
        for (Count i = 0; i < count; i++) {
            range(shape.child, origin + offsets[i], 0, shape.block_size);
        }
    }

private:
    Visitor& visitor() { return static_cast<Visitor&>(*this); }

    void range(const Shape* shape, Bytes origin, Bytes offset, Bytes size)
    {
        if (shape == nullptr) {
            visitor().run(origin + offset, size);
        } else if (shape->kind == Shape::Kind::sequence) {
            different_blocks(*shape, origin, offset, size);
        } else {
            equal_blocks(*shape, origin, offset, size);
        }
    }

    void equal_blocks(const Shape& shape, Bytes origin, Bytes offset, Bytes size)
    {
        const bool is_strided = shape.kind == Shape::Kind::strided;
        const auto position = [&](Count i) {
            return origin + (is_strided ? i * shape.stride : shape.offsets[i]);
        };

        Count index = 0;
        if (offset != 0) {
            index = offset / shape.block_size;
            if (const Bytes skip = offset % shape.block_size; skip != 0) {
                const Bytes head = std::min(size, shape.block_size - skip);
                range(shape.child, position(index++), skip, head);
                size -= head;
            }
        }

        const Count whole = size / shape.block_size;
        if (whole != 0 && is_strided) {
            visitor().strided_blocks(shape, position(index), whole);
        } else if (whole != 0) {
            visitor().indexed_blocks(shape, origin, shape.offsets + index, whole);
        }

        if (const Bytes tail = size % shape.block_size; tail != 0) {
            range(shape.child, position(index + whole), 0, tail);
        }
    }

    void different_blocks(const Shape& shape, Bytes origin, Bytes offset, Bytes size)
    {
        const Bytes* starts = shape.starts;
        Count index = offset == 0 ? 0 : std::upper_bound(starts, starts + shape.count, offset) - starts - 1;
        for (const Bytes end = offset + size; offset < end; index++) {
            const Bytes stop = std::min(end, starts[index + 1]);
            range(shape.children != nullptr ? shape.children[index] : nullptr, origin + shape.offsets[index],
                  offset - starts[index], stop - offset);
            offset = stop;
        }
    }
};

// Calls action(Span) for each maximal contiguous run of memory that holds bytes [offset, offset + size) of a
// stream of these items, in order. The spans are relative to the first item's origin.
template <class Action>
void for_each_run(const Layout& layout, Bytes offset, Bytes size, Action action)
{
    struct Joiner : Walker<Joiner> {
        explicit Joiner(Action& target) : emit(target) {}

        void run(Bytes position, Bytes length)
        {
            if (position != pending.offset + pending.size) {
                flush();
                pending = {position, 0};
            }
            pending.size += length;
        }

        void flush()
        {
            if (pending.size != 0) {
                emit(pending);
            }
        }

        Action& emit;
        Span pending;
    };

    Joiner joiner(action);
    joiner.walk(layout, 0, offset, size);
    joiner.flush();
}

} // namespace moor::datatype
