#include "datatype/signature.hpp"

#include "datatype/traits.hpp"

namespace moor::datatype {
namespace {

// A length of the stream, in each of the units that it is measured in.
struct Length {
    Bytes size = 0;
    Count elements = 0;
    Bytes external_size = 0;

    Length times(Count count) const { return {size * count, elements * count, external_size * count}; }

    void add(const Length& other)
    {
        size += other.size;
        elements += other.elements;
        external_size += other.external_size;
    }
};

Length length_of(Element element)
{
    const Traits traits = traits_of(element);
    return {traits.size, is_pair(element) ? 2 : 1, traits.external_size};
}

Length period_of(const Stretch& stretch)
{
    const Signature* signature = stretch.signature.get();
    return signature != nullptr ? Length{signature->size, signature->elements, signature->external_size}
                                : length_of(stretch.element);
}

Length length_of(const Stretch& stretch)
{
    const Length period = period_of(stretch);
    return stretch.size == 0 ? Length{} : period.times(stretch.size / period.size);
}

// The longest run of whole basic elements at the start of a stream that measures at most `limit` in `unit`.
Length longest_prefix(const Stretch& stream, std::int64_t Length::*unit, std::int64_t limit)
{
    Length prefix;
    for (const Stretch* stretch = &stream;;) {
        const Length period = period_of(*stretch);
        prefix.add(period.times((limit - prefix.*unit) / period.*unit));
        if (prefix.*unit == limit) {
            return prefix;
        }

        if (!stretch->signature) {
            if (is_pair(stretch->element)) {
                const Length value = length_of(traits_of(stretch->element).first);
                prefix.add(value.*unit <= limit - prefix.*unit ? value : Length{});
            }
            return prefix;
        }

        stretch = stretch->signature->stretches.data();
        for (; length_of(*stretch).*unit <= limit - prefix.*unit; stretch++) {
            prefix.add(length_of(*stretch));
        }
    }
}

} // namespace

Signature::Signature(std::vector<Stretch> parts) : stretches(std::move(parts))
{
    Length total;
    for (const Stretch& stretch : stretches) {
        total.add(length_of(stretch));
    }
    size = total.size;
    elements = total.elements;
    external_size = total.external_size;
}

std::optional<Count> count_elements(const Layout& layout, Bytes size)
{
    if (layout.size() == 0) {
        return size == 0 ? std::optional<Count>(0) : std::nullopt;
    }
    const Length prefix = longest_prefix(stretch_of(layout, size), &Length::size, size);
    return prefix.size == size ? std::optional(prefix.elements) : std::nullopt;
}

std::optional<Bytes> size_of_elements(const Layout& layout, Count elements)
{
    if (layout.size() == 0) {
        return elements == 0 ? std::optional<Bytes>(0) : std::nullopt;
    }
    const Stretch stream = stretch_of(layout, 0);
    const Length period = period_of(stream);
    if (elements / period.elements >= INT64_MAX / period.size) {
        return std::nullopt;
    }
    return longest_prefix(stream, &Length::elements, elements).size;
}

Bytes external_size(const Layout& layout)
{
    return length_of(stretch_of(layout, layout.size())).external_size;
}

} // namespace moor::datatype
