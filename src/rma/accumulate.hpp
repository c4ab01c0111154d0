// What an accumulate does to memory. The caller holds the memory's latch.
#pragma once

#include "datatype/reduction.hpp"
#include "util/copy.hpp"

namespace moor::rma {

using datatype::Buffer;

struct AccumulateOp {
    datatype::Operation operation = datatype::Operation::no_op;
    datatype::Element element = datatype::Element::byte;

    bool has_operand() const { return operation != datatype::Operation::no_op; }

    // No piece of an accumulate may end inside one of these.
    Bytes grain() const { return layout_of(element).size(); }
};

inline void copy_stream(const Buffer& to, const Buffer& from, Bytes size)
{
    if (to.is_contiguous() && from.is_contiguous()) [[likely]] {
        move_bytes(to.address, from.address, size); // a rank may access its own window
    } else {
        datatype::copy(to, from, size);
    }
}

void apply_to_many(const AccumulateOp& update, const Buffer& operand, const Buffer& target);

// Both streams have whole elements, in any layouts.
inline void apply(const AccumulateOp& update, const Buffer& operand, const Buffer& target)
{
    if (update.operation < datatype::Operation::max_location && operand.size == update.grain() &&
        operand.is_contiguous() && target.is_contiguous()) {
        datatype::find_kernel(update.operation, update.element)(operand.address, target.address,
                                                                target.address, 1);
    } else {
        apply_to_many(update, operand, target);
    }
}

} // namespace moor::rma
