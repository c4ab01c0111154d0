#include "datatype/reduction.hpp"

#include <algorithm>
#include <memory>

namespace moor::datatype {

// Gathers a batch of each operand into an array of the element, reduces that, and scatters the result.
void Reduction::apply_to_derived(const void* left, const void* right, void* out, Count count) const
{
    const Buffer result = layout_->buffer(out, count);
    if (result.size == 0) {
        return;
    }

    const Layout& element = layout_of(layout_->element());
    const Buffer operands[] = {layout_->buffer(left, count), layout_->buffer(right, count)};
    if (result.is_contiguous() && element.is_contiguous()) {
        kernel_(operands[0].address, operands[1].address, result.address, result.size / element.size());
        return;
    }

    constexpr Bytes capacity = 4 * KiB;
    alignas(64) std::byte arrays[2][capacity];
    alignas(64) std::byte packed[capacity]; // only for pairs with padding
    const Bytes batch = capacity / element.extent() * element.size();

    for (Bytes done = 0; done < result.size; done += batch) {
        const Bytes size = std::min(batch, result.size - done);
        const Count elements = size / element.size();
        for (int side = 0; side < 2; side++) {
            pack(operands[side], done, element.is_contiguous() ? arrays[side] : packed, size);
            if (!element.is_contiguous()) {
                unpack(element.buffer(arrays[side], elements), 0, packed, size);
            }
        }

        kernel_(arrays[0], arrays[1], arrays[1], elements);

        if (!element.is_contiguous()) {
            pack(element.buffer(arrays[1], elements), 0, packed, size);
        }
        unpack(result, done, element.is_contiguous() ? arrays[1] : packed, size);
    }
}

void Reduction::apply_user_operator(const void* left, const void* right, void* out, Count count) const
{
    const auto copy_items = [&](void* to, const void* from) {
        copy(layout_->buffer(to, count), layout_->buffer(from, count), count * layout_->size());
    };

    std::unique_ptr<std::byte[]> scratch;
    if (out == left && out != right) {
        const Span span = layout_->span(count);
        scratch = std::make_unique_for_overwrite<std::byte[]>(span.size);
        copy_items(span.origin_in(scratch.get()), left);
        left = span.origin_in(scratch.get());
    }
    copy_items(out, right);
    user_operator_->apply(left, out, count);
}

} // namespace moor::datatype
