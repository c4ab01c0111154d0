#include "datatype/reduction.hpp"

#include "datatype/device_reduction.hpp"
#include "datatype/host_copy.hpp"

#include <algorithm>
#include <memory>

namespace moor::datatype {

memory::Device* Reduction::find_device(const void* operand, Count count) const
{
    const bool suits_device = is_built_in() && count * layout_->size() > max_reduced_on_host &&
                              has_device_kernel(layout_->element());
    return suits_device && memory::has_driver()
               ? memory::locate(displace(operand, layout_->true_lower_bound())).device
               : nullptr;
}

// Gathers a batch of each operand into an array of the element, reduces that, and scatters the result.
void Reduction::apply_built_in(const void* left, const void* right, void* out, Count count) const
{
    const Buffer result = layout_->buffer(out, count);
    if (result.size == 0) {
        return;
    }

    const Layout& element = layout_of(layout_->element());
    const Buffer operands[] = {layout_->buffer(left, count), layout_->buffer(right, count)};
    if (memory::has_seen_driver() && try_reduce_in_device_memory(operation_, layout_->element(), operands[0],
                                                                 operands[1], result, result.size)) {
        return;
    }
    if (is_array_) {
        kernel_(left, right, out, count);
        return;
    }
    if (result.is_plain() && element.is_contiguous()) {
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

// As in other MPIs, the program's function always gets host memory.
void Reduction::apply_user_operator(const void* left, const void* right, void* out, Count count) const
{
    const auto copy_items = [&](void* to, const void* from) {
        copy(layout_->buffer(to, count), layout_->buffer(from, count), count * layout_->size());
    };

    std::unique_ptr<std::byte[]> scratch;
    const HostCopy operand(*layout_, left, count);
    const HostCopy result(*layout_, out, count);
    left = operand.load();
    if (result.origin() == left && out != right) {
        const Span span = layout_->span(count);
        scratch = std::make_unique_for_overwrite<std::byte[]>(span.size);
        copy_items(span.origin_in(scratch.get()), left);
        left = span.origin_in(scratch.get());
    }
    copy_items(result.origin(), right);
    user_operator_->apply(left, result.origin(), count);
    result.store();
}

} // namespace moor::datatype
