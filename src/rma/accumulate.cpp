#include "rma/accumulate.hpp"

#include <algorithm>

namespace moor::rma {
namespace {

// Kernels work on arrays, and an array of pairs may have gaps that their packed form lacks.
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
    static constexpr Bytes widest_element = 32;

    alignas(16) std::byte memory_[capacity * widest_element];
    std::byte packed_[capacity * widest_element];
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

void apply_to_many(const AccumulateOp& update, const Buffer& operand, const Buffer& target)
{
    if (!update.has_operand()) {
        return;
    }
    if (update.operation == datatype::Operation::replace) {
        copy_stream(target, operand, operand.size);
        return;
    }
    const datatype::Layout& element = layout_of(update.element);
    const datatype::Kernel kernel = datatype::find_kernel(update.operation, update.element);
    if (operand.is_contiguous() && target.is_contiguous() && element.is_contiguous()) [[likely]] {
        kernel(operand.address, target.address, target.address, operand.size / element.size());
    } else {
        apply_in_pieces(kernel, element, operand, target);
    }
}

} // namespace moor::rma
