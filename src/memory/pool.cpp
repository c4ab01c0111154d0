#include "memory/pool.hpp"

#include "memory/device.hpp"

#include <algorithm>
#include <bit>

namespace moor::memory {

void ReturnToPool::operator()(std::byte* memory) const
{
    const auto range = pool->free_.emplace(memory, size).first;
    pool->join_with_next(range);
    if (range != pool->free_.begin()) {
        pool->join_with_next(std::prev(range));
    }
}

void Pool::join_with_next(Ranges::iterator range)
{
    const auto next = std::next(range);
    if (next != free_.end() && range->first + range->second == next->first && !slabs_.contains(next->first)) {
        range->second += next->second;
        free_.erase(next);
    }
}

// The smallest range that fits, so that small blocks stay out of the large slabs.
Block Pool::try_take(Bytes size)
{
    constexpr Bytes page = 4 * KiB;
    size = (std::max<Bytes>(size, 1) + page - 1) / page * page;

    auto best = free_.end();
    for (auto range = free_.begin(); range != free_.end(); ++range) {
        if (range->second >= size && (best == free_.end() || range->second < best->second)) {
            best = range;
        }
    }
    if (best == free_.end() && (best = try_grow(size)) == free_.end()) {
        return nullptr;
    }
    const auto [memory, length] = *best;
    free_.erase(best);
    if (length > size) {
        free_.emplace(memory + size, length - size);
    }
    return {memory, {this, size}};
}

// Each slab at least doubles the pool, so half of a full pool can be had as one block.
Pool::Ranges::iterator Pool::try_grow(Bytes size)
{
    const auto rounded = static_cast<Bytes>(std::bit_ceil(static_cast<std::uint64_t>(size)));
    const Bytes slab = std::min(std::max({rounded, total_, 2 * MiB}), limit_ - total_);
    std::byte* const memory = slab >= size ? device_.allocate(kind_, slab) : nullptr;
    if (memory == nullptr) {
        return free_.end();
    }
    total_ += slab;
    slabs_.insert(memory);
    return free_.emplace(memory, slab).first;
}

} // namespace moor::memory
