// A piece of a datatype in a form that another rank can follow without knowing the datatype.
#pragma once

#include "datatype/layout.hpp"

#include <span>
#include <vector>

namespace moor::datatype {

// `count` runs of `size` bytes.
struct StridedRun {
    Bytes offset = 0;
    Bytes size = 0;
    Count count = 1;
    Bytes stride = 0;

    Bytes run(Count index) const { return offset + index * stride; }
};

// Replaces `stripes` with those of bytes [first, first + size) of a stream of items at `origin`.
void cut_stripes(std::vector<StridedRun>& stripes, const Layout& layout, Bytes origin, Bytes first,
                 Bytes size);

// The reverse: one item has the bytes of all the stripes, in order.
Ref<const Layout> join_stripes(std::span<const StridedRun> stripes);

void gather_stripes(std::span<const StridedRun> stripes, const std::byte* base, std::byte* packed);
void scatter_stripes(std::span<const StridedRun> stripes, std::byte* base, const std::byte* packed);

} // namespace moor::datatype
