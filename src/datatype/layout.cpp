#include "datatype/layout.hpp"

#include "datatype/shape.hpp"
#include "datatype/signature.hpp"
#include "datatype/traits.hpp"

#include <algorithm>

namespace moor::datatype {
namespace {

// The only element with padding inside it.
using ShortInt = Pair<short, int>;
constexpr Bytes short_int_offsets[] = {0, offsetof(ShortInt, index)};
constexpr Bytes short_int_starts[] = {0, sizeof(short), sizeof(short) + sizeof(int)};
constexpr Shape short_int_shape = {
    .kind = Shape::Kind::sequence, .count = 2, .offsets = short_int_offsets, .starts = short_int_starts};

constexpr Layout make_element_layout(Element element)
{
    const Traits traits = traits_of(element);
    const bool has_hole = element == Element::short_int;
    const Bytes end = has_hole ? static_cast<Bytes>(sizeof(ShortInt)) : traits.size;
    return Layout({.size = traits.size,
                   .upper_bound = (end + traits.alignment - 1) / traits.alignment * traits.alignment,
                   .true_upper_bound = end,
                   .alignment = traits.alignment,
                   .shape = has_hole ? &short_int_shape : nullptr,
                   .element = element});
}

template <std::size_t... Index>
constexpr std::array<Layout, element_kinds> make_element_layouts(std::index_sequence<Index...>)
{
    return {make_element_layout(static_cast<Element>(Index))...};
}

} // namespace

constinit const std::array<Layout, element_kinds> element_layouts =
    make_element_layouts(std::make_index_sequence<element_kinds>());

constinit const Layout
    device_run({.size = 1, .upper_bound = 1, .true_upper_bound = 1, .element = Element::byte});

Ref<const Layout> Layout::create(const Description& description)
{
    auto* layout = new Layout(description);
    layout->references_ = 0;
    if (description.shape != nullptr) {
        description.shape->retain();
    }
    if (description.signature != nullptr) {
        description.signature->retain();
    }
    return layout;
}

void Layout::destroy() const
{
    if (description_.shape != nullptr) {
        description_.shape->release();
    }
    if (description_.signature != nullptr) {
        description_.signature->release();
    }
    delete this;
}

Span Layout::span(Count count) const
{
    if (count == 0 || size() == 0) {
        return {};
    }

    // A user's operator may assign whole structs, so leave room for their padding and for members that the
    // datatype skips. Ignore bounds that are far from the data: they belong to a whole array, or are relative
    // to MPI_BOTTOM.
    constexpr std::uint64_t nearby = 16 * MiB;
    Bytes low = true_lower_bound();
    Bytes high = true_upper_bound() + (-true_extent() & (description_.alignment - 1));
    if (static_cast<std::uint64_t>(low) - lower_bound() <= nearby) {
        low = lower_bound();
    }
    if (static_cast<std::uint64_t>(upper_bound()) - high <= nearby) {
        high = upper_bound();
    }

    const Bytes last = (count - 1) * extent();
    const Bytes begin = (low + std::min<Bytes>(last, 0)) & ~Bytes{15};
    return {begin, high + std::max<Bytes>(last, 0) - begin};
}

} // namespace moor::datatype
