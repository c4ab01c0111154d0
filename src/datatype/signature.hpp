// The order of the kinds of element in a packed stream, and counting by it.
#pragma once

#include "datatype/layout.hpp"

#include <optional>
#include <vector>

namespace moor::datatype {

// `size` packed bytes that repeat either one kind of element or one signature.
struct Stretch {
    Element element = Element::mixed;
    Ref<const Signature> signature;
    Bytes size = 0;
};

// One period of a stream with several kinds of element. Repeating or moving items does not change the
// period, so only a struct makes a new one.
struct Signature final : RefCounted {
    explicit Signature(std::vector<Stretch> parts);

    std::vector<Stretch> stretches;
    Bytes size = 0;
    Count elements = 0;
    Bytes external_size = 0;
};

inline Stretch stretch_of(const Layout& layout, Bytes size)
{
    return {layout.element(), layout.description().signature, size};
}

// The basic elements in the first `size` bytes of a stream of these items, or nothing if that ends inside
// one. A pair counts as two.
std::optional<Count> count_elements(const Layout& layout, Bytes size);

// The reverse. Gives nothing if the size would overflow, or if the layout is empty and `elements` is not 0.
std::optional<Bytes> size_of_elements(const Layout& layout, Count elements);

// Of one item in external32.
Bytes external_size(const Layout& layout);

} // namespace moor::datatype
