#include "rma/regions.hpp"

#include "rma/fault.hpp"

#include <algorithm>

namespace moor::rma {

void RegionSet::attach(Bytes offset, Bytes size)
{
    Bytes end = 0;
    if (__builtin_add_overflow(offset, size, &end)) {
        throw_fault(Fault::Kind::attachment, "{} bytes from {:#x} run past the last address", size, offset);
    }
    for (auto region = std::make_reverse_iterator(regions_.lower_bound(end));
         size != 0 && region != regions_.rend(); ++region) {
        if (region->first == region->second) {
            continue;
        }
        if (region->second > offset) {
            throw_fault(Fault::Kind::attachment,
                        "the {} bytes at {:#x} overlap the {} at {:#x}, which are attached", size, offset,
                        region->second - region->first, region->first);
        }
        break;
    }
    regions_.emplace(offset, end);
}

void RegionSet::detach(Bytes offset)
{
    const auto region = regions_.find(offset);
    if (region == regions_.end()) {
        throw_fault(Fault::Kind::attachment, "no attached memory starts at {:#x}", offset);
    }
    regions_.erase(region);
}

// An access may span adjacent regions.
bool RegionSet::contains(Bytes offset, Bytes size) const
{
    Bytes end = 0;
    if (size < 0 || __builtin_add_overflow(offset, size, &end)) {
        return false;
    }
    for (auto region = std::make_reverse_iterator(regions_.lower_bound(end));
         end > offset && region != regions_.rend(); ++region) {
        if (region->first == region->second) {
            continue;
        }
        if (region->second < end) {
            return false;
        }
        end = region->first;
    }
    return end <= offset;
}

bool RegionSet::contains(std::span<const StridedRun> runs) const
{
    return std::ranges::all_of(runs, [this](const StridedRun& strided) {
        const auto [low, high] = std::minmax({strided.offset, strided.run(strided.count - 1)});
        if (contains(low, high - low + strided.size)) {
            return true;
        }
        Count index = 0;
        while (index < strided.count && contains(strided.run(index), strided.size)) {
            index++;
        }
        return index == strided.count;
    });
}

} // namespace moor::rma
