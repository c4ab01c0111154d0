// The memory regions that this rank has in a window, and the range check for accesses to them.
#pragma once

#include "datatype/strided_runs.hpp"

#include <map>

namespace moor::rma {

using datatype::StridedRun;

class RegionSet {
public:
    // Offsets are relative to `base`, which is null in a dynamic window.
    explicit RegionSet(std::byte* base) : base_(base) {}

    std::byte* base() const { return base_; }

    // These throw a Fault if the memory overlaps an attached region, or if no region starts at the offset.
    void attach(Bytes offset, Bytes size);
    void detach(Bytes offset);

    bool contains(Bytes offset, Bytes size) const;
    bool contains(std::span<const StridedRun> runs) const;

private:
    std::byte* base_;
    std::multimap<Bytes, Bytes> regions_; // start to end; only empty regions can share a start
};

} // namespace moor::rma
