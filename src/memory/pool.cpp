#include "memory/pool.hpp"

#include "memory/device.hpp"

#include <algorithm>
#include <bit>

namespace moor::memory {

void ReturnToPool::operator()(std::byte* memory) const
{
    pool->idle_.emplace(size, memory);
}

// Sizes are powers of two. A block that is too large serves only when no new one can be had.
Block Pool::try_take(Bytes size)
{
    constexpr Bytes smallest = 4 * KiB;
    size = static_cast<Bytes>(std::bit_ceil(static_cast<std::uint64_t>(std::max(size, smallest))));

    const auto idle = idle_.lower_bound(size);
    if ((idle == idle_.end() || idle->first != size) && size <= room_) {
        if (std::byte* memory = device_.allocate(kind_, size)) {
            room_ -= size;
            return {memory, {this, size}};
        }
    }
    if (idle == idle_.end()) {
        return nullptr;
    }
    Block block(idle->second, {this, idle->first});
    idle_.erase(idle);
    return block;
}

} // namespace moor::memory
