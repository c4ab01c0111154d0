// Part of a datatype, flattened into strided runs. Another rank can apply these without knowing the datatype.
#pragma once

#include "datatype/layout.hpp"

#include <span>
#include <vector>

namespace moor::datatype {

// `count` runs of `size` bytes, `stride` apart.
struct StridedRun {
    Bytes offset = 0;
    Bytes size = 0;
    Count count = 1;
    Bytes stride = 0;

    Bytes run(Count index) const { return offset + index * stride; }
};

// Replaces `runs` with those that cover bytes [first, first + size) of a stream of items at `origin`.
void flatten(std::vector<StridedRun>& runs, const Layout& layout, Bytes origin, Bytes first, Bytes size);

// The inverse of `flatten`: a layout whose one item has the bytes of all the runs, in order.
Ref<const Layout> layout_from_runs(std::span<const StridedRun> runs);

void gather_runs(std::span<const StridedRun> runs, const std::byte* base, std::byte* packed);
void scatter_runs(std::span<const StridedRun> runs, std::byte* base, const std::byte* packed);

} // namespace moor::datatype
