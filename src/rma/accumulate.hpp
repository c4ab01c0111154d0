// Applying an accumulate to memory. The caller must hold the segment's accumulate lock.
#pragma once

#include "datatype/reduction.hpp"
#include "util/copy.hpp"

namespace moor::rma {

using datatype::Buffer;

struct AccumulateOp {
    datatype::Operation operation = datatype::Operation::no_op;
    datatype::Element element = datatype::Element::byte;

    bool has_operand() const { return operation != datatype::Operation::no_op; }

    // An accumulate may be split only at multiples of this size.
    Bytes element_size() const { return layout_of(element).size(); }
};

inline void copy_buffer(const Buffer& to, const Buffer& from, Bytes size)
{
    if (to.is_plain() && from.is_plain()) [[likely]] {
        move_bytes(to.address, from.address, size); // a rank may access its own window
    } else {
        datatype::copy(to, from, size);
    }
}

void apply_general(const AccumulateOp& op, const Buffer& operand, const Buffer& target);

// Both buffers hold whole elements, in any layout.
inline void apply(const AccumulateOp& op, const Buffer& operand, const Buffer& target)
{
    if (op.operation < datatype::Operation::max_location && operand.size == op.element_size() &&
        operand.is_plain() && target.is_plain()) {
        datatype::find_kernel(op.operation, op.element)(operand.address, target.address, target.address, 1);
    } else {
        apply_general(op, operand, target);
    }
}

} // namespace moor::rma
