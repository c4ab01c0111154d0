// What an accumulate does to memory. The caller holds the memory's latch.
#pragma once

#include "datatype/reduction.hpp"

namespace moor::rma {

using datatype::Buffer;

struct Update {
    datatype::Operation operation = datatype::Operation::no_op;
    datatype::Element element = datatype::Element::byte;

    bool has_operand() const { return operation != datatype::Operation::no_op; }

    // No piece of an accumulate may end inside one of these.
    Bytes grain() const { return layout_of(element).size(); }
};

// Both streams have whole elements, in any layouts.
void apply(const Update& update, const Buffer& operand, const Buffer& target);

inline void copy_stream(const Buffer& to, const Buffer& from, Bytes size)
{
    if (to.is_contiguous() && from.is_contiguous()) [[likely]] {
        if (size != 0) {
            std::memmove(to.address, from.address, size); // a rank may access its own window
        }
    } else {
        datatype::copy(to, from, size);
    }
}

} // namespace moor::rma
