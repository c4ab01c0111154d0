// The memory that this rank has put into a window, and the check that an access stays inside it.
#pragma once

#include "datatype/strided_runs.hpp"

#include <map>

namespace moor::rma {

using datatype::StridedRun;

class RegionSet {
public:
    // Offsets count from `base`, which for attached memory is null.
    explicit RegionSet(std::byte* base) : base_(base) {}

    std::byte* base() const { return base_; }

    // Both throw a Fault: for memory that overlaps some that is attached, and for an unknown offset.
    void attach(Bytes offset, Bytes size);
    void detach(Bytes offset);

    bool holds(Bytes offset, Bytes size) const;
    bool holds(std::span<const StridedRun> stripes) const;

private:
    std::byte* base_;
    std::multimap<Bytes, Bytes> regions_; // from each start to its end; only empty ones share a start
};

} // namespace moor::rma
