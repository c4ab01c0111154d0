#include "rma/accumulate.hpp"

#include "datatype/device_reduction.hpp"

#include <algorithm>

namespace moor::rma {
namespace {

// Stages part of a buffer as an array, which is what kernels take. An array of pairs may have padding that
// the packed form lacks.
class ElementArray {
public:
    static constexpr Count capacity = 128;

    ElementArray(const datatype::Layout& element, const Buffer& stream, Bytes first, Count count)
        : array_(element.buffer(memory_, count)), first_(first)
    {
        datatype::pack(stream, first_, packed_, array_.size);
        datatype::unpack(array_, 0, packed_, array_.size);
    }

    std::byte* data() { return memory_; }

    void store(const Buffer& stream)
    {
        datatype::pack(array_, 0, packed_, array_.size);
        datatype::unpack(stream, first_, packed_, array_.size);
    }

private:
    static constexpr Bytes max_element_size = 32;

    alignas(16) std::byte memory_[capacity * max_element_size];
    std::byte packed_[capacity * max_element_size];
    Buffer array_;
    Bytes first_;
};

[[gnu::noinline]] void apply_in_pieces(datatype::Kernel kernel, const datatype::Layout& element,
                                       const Buffer& operand, const Buffer& target)
{
    for (Bytes done = 0; done < operand.size; done += ElementArray::capacity * element.size()) {
        const Count count = std::min(ElementArray::capacity, (operand.size - done) / element.size());
        ElementArray left(element, operand, done, count);
        ElementArray right(element, target, done, count);
        kernel(left.data(), right.data(), right.data(), count);
        right.store(target);
    }
}

} // namespace

void apply_general(const AccumulateOp& op, const Buffer& operand, const Buffer& target)
{
    if (!op.has_operand()) {
        return;
    }
    if (op.operation == datatype::Operation::replace) {
        copy_buffer(target, operand, operand.size);
        return;
    }
    const datatype::Layout& element = layout_of(op.element);
    const datatype::Kernel kernel = datatype::find_kernel(op.operation, op.element);
    if (operand.is_plain() && target.is_plain() && element.is_contiguous()) [[likely]] {
        kernel(operand.address, target.address, target.address, operand.size / element.size());
    } else if (!memory::has_seen_driver() ||
               !datatype::try_reduce_in_device_memory(op.operation, op.element, operand, target, target,
                                                      operand.size)) {
        apply_in_pieces(kernel, element, operand, target);
    }
}

} // namespace moor::rma
