#include "datatype/device_reduction.hpp"

#include "datatype/device_copy.hpp"
#include "datatype/reduction.hpp"
#include "datatype/traits.hpp"

#include <algorithm>
#include <bit>

namespace moor::datatype {
namespace {

using memory::Number;
using memory::Scalar;

std::optional<Scalar> scalar_of(Element element)
{
    const auto integer = [&](Scalar narrowest) -> std::optional<Scalar> {
        const int step = std::countr_zero(static_cast<unsigned>(traits_of(element).size));
        return step <= 3 ? std::optional(static_cast<Scalar>(static_cast<int>(narrowest) + step))
                         : std::nullopt;
    };
    switch (element) {
    case Element::character:
        return std::is_signed_v<char> ? Scalar::int8 : Scalar::uint8;
    case Element::int8:
    case Element::int16:
    case Element::int32:
    case Element::int64:
    case Element::c_long:
        return integer(Scalar::int8);
    case Element::float16:
        return Scalar::float16;
    case Element::bfloat16:
        return Scalar::bfloat16;
    case Element::float32:
        return Scalar::float32;
    case Element::float64:
        return Scalar::float64;
    default:
        return element < Element::float16 ? integer(Scalar::uint8) : std::nullopt;
    }
}

std::optional<Number> number_of(Element element)
{
    const Traits traits = traits_of(element);
    const std::optional<Scalar> value = scalar_of(traits.has_halves() ? traits.first : element);
    if (!value) {
        return std::nullopt;
    }
    if (is_pair(element)) {
        return Number{*value, Number::Form::pair, *scalar_of(traits.second)};
    }
    return Number{*value, traits.has_halves() ? Number::Form::complex : Number::Form::scalar};
}

// An operand or the result, as an array in the memory of whoever computes: a device, or with null the CPU.
// Unless the buffer is such an array already, each batch is copied.
class Array {
public:
    Array(const Placed& data, const Layout& element) : data_(data), element_(element) {}

    bool is_usable_by(const memory::Device* device) const
    {
        const bool is_array =
            data_.buffer.is_contiguous() ? element_.is_contiguous() : data_.buffer.layout == &element_;
        const bool is_aligned =
            reinterpret_cast<Bytes>(data_.buffer.address) % element_.description().alignment == 0;
        return is_array && !data_.is_mixed && data_.location.device == device &&
               (is_aligned || device == nullptr);
    }

    // False if the device has no room.
    bool prepare(memory::Device* device, Count batch)
    {
        staged_.reset();
        if (is_usable_by(device)) {
            return true;
        }
        const Bytes size = batch * element_.extent();
        if (device != nullptr) {
            block_ = device->device_pool().try_take(size);
            staged_ = place_bytes(block_.get(), size, memory::Kind::device, device);
        } else {
            on_host_ = std::make_unique_for_overwrite<std::byte[]>(size);
            staged_ = place_bytes(on_host_.get(), size, memory::Kind::host);
        }
        if (!element_.is_contiguous()) {
            staged_->buffer.layout = &element_;
        }
        return staged_->buffer.address != nullptr;
    }

    std::byte* at(Count first) const
    {
        return staged_ ? staged_->buffer.address : element_.item(data_.buffer.address, first);
    }

    void load(Count first, Count count) const
    {
        if (staged_) {
            copy(*staged_, data_.after(first * element_.size()), count * element_.size());
        }
    }

    void store(Count first, Count count) const
    {
        if (staged_) {
            copy(data_.after(first * element_.size()), *staged_, count * element_.size());
        }
    }

private:
    Placed data_;
    const Layout& element_;
    std::optional<Placed> staged_;
    memory::Block block_;
    std::unique_ptr<std::byte[]> on_host_;
};

} // namespace

bool has_device_kernel(Element element)
{
    return element != Element::mixed && number_of(element).has_value();
}

bool try_reduce_in_device_memory(Operation operation, Element element, const Buffer& left,
                                 const Buffer& right, const Buffer& out, Bytes size)
{
    if (!has_device_memory(left, 0, size) && !has_device_memory(right, 0, size) &&
        !has_device_memory(out, 0, size)) {
        return false;
    }
    if (operation >= Operation::replace) {
        copy(out, operation == Operation::replace ? left : right, size);
        return true;
    }

    const Layout& layout = layout_of(element);
    const Placed places[] = {place(left, 0, size), place(right, 0, size), place(out, 0, size)};
    std::array<Array, 3> arrays = {{{places[0], layout}, {places[1], layout}, {places[2], layout}}};
    const auto all = [&](auto test) { return std::all_of(arrays.begin(), arrays.end(), test); };

    memory::Device* device = nullptr;
    for (const Placed& each : places) {
        device = each.is_on_device() ? each.location.device : device;
    }
    const Count total = size / layout.size();
    const std::optional<Number> number = number_of(element);
    const bool needs_no_copy = all([&](const Array& array) { return array.is_usable_by(device); });
    Count batch = needs_no_copy ? total : std::min(total, 8 * MiB / layout.extent());
    if (device == nullptr || !number || (size <= max_reduced_on_host && !needs_no_copy) ||
        !device->has_kernels() || !all([&](Array& array) { return array.prepare(device, batch); })) {
        device = nullptr;
        batch = std::min(total, MiB / layout.extent());
        all([&](Array& array) { return array.prepare(nullptr, batch); });
    }

    for (Count first = 0; first < total; first += batch) {
        const Count count = std::min(batch, total - first);
        arrays[0].load(first, count);
        arrays[1].load(first, count);
        if (device != nullptr) {
            device->enqueue(memory::Queue::blocking, {operation, *number, arrays[0].at(first),
                                                      arrays[1].at(first), arrays[2].at(first), count});
            device->wait(memory::Queue::blocking);
        } else {
            find_kernel(operation, element)(arrays[0].at(first), arrays[1].at(first), arrays[2].at(first),
                                            count);
        }
        arrays[2].store(first, count);
    }
    return true;
}

} // namespace moor::datatype
