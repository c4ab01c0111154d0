#include "rma/regions.hpp"

#include "rma/fault.hpp"

#include <algorithm>

namespace moor::rma {

void RegionSet::attach(Bytes offset, Bytes size)
{
    Bytes end = 0;
    if (__builtin_add_overflow(offset, size, &end)) {
        refuse(Fault::Kind::attachment, "{} bytes from {:#x} run past the last address", size, offset);
    }
    for (auto region = std::make_reverse_iterator(regions_.lower_bound(end));
         size != 0 && region != regions_.rend(); ++region) {
        if (region->first == region->second) {
            continue;
        }
        if (region->second > offset) {
            refuse(Fault::Kind::attachment,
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
        refuse(Fault::Kind::attachment, "no attached memory starts at {:#x}", offset);
    }
    regions_.erase(region);
}

// An access may run from one region into the next.
bool RegionSet::holds(Bytes offset, Bytes size) const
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

bool RegionSet::holds(std::span<const StridedRun> stripes) const
{
    return std::ranges::all_of(stripes, [this](const StridedRun& stripe) {
        const auto [low, high] = std::minmax({stripe.offset, stripe.run(stripe.count - 1)});
        if (holds(low, high - low + stripe.size)) {
            return true;
        }
        Count index = 0;
        while (index < stripe.count && holds(stripe.run(index), stripe.size)) {
            index++;
        }
        return index == stripe.count;
    });
}

} // namespace moor::rma
