// Type signatures: the order of the element kinds in a packed stream. MPI_Get_elements counts with them.
#pragma once

#include "datatype/layout.hpp"

#include <optional>
#include <vector>

namespace moor::datatype {

// `size` packed bytes that repeat either one kind of element or one signature.
struct SignatureRun {
    Element element = Element::mixed;
    Ref<const Signature> signature;
    Bytes size = 0;
};

// One period of a stream with several kinds of element. Repeating or moving items does not change the
// period, so only a struct makes a new one.
struct Signature final : RefCounted {
    explicit Signature(std::vector<SignatureRun> parts);

    std::vector<SignatureRun> runs;
    Bytes size = 0;
    Count elements = 0;
    Bytes external_size = 0;
};

inline SignatureRun signature_run_of(const Layout& layout, Bytes size)
{
    return {layout.element(), layout.description().signature, size};
}

// The number of basic elements in the first `size` bytes of a stream of these items. A pair counts as two.
// The result is empty if the range ends inside an element.
std::optional<Count> count_elements(const Layout& layout, Bytes size);

// The inverse of count_elements. The result is empty if the size would overflow, or if the layout is empty
// and `elements` is not 0.
std::optional<Bytes> size_of_elements(const Layout& layout, Count elements);

// The size of one item in external32.
Bytes external_size(const Layout& layout);

} // namespace moor::datatype
