// Moor's own device memory and pinned memory. A pool grows up to its limit and never shrinks, because the
// driver waits for all of the program's work before it frees anything.
#pragma once

#include "memory/location.hpp"

#include <map>
#include <memory>
#include <set>

namespace moor::memory {

class Pool;

struct ReturnToPool {
    Pool* pool = nullptr;
    Bytes size = 0;

    void operator()(std::byte* memory) const;
};

// No queued work may still use a block when it is destroyed.
using Block = std::unique_ptr<std::byte, ReturnToPool>;

// Blocks are cut from a few slabs, and free neighbours in a slab are joined.
class Pool {
public:
    Pool(Device& device, Kind kind, Bytes limit) : device_(device), kind_(kind), limit_(limit) {}

    // Null at the limit, or if the device is full.
    Block try_take(Bytes size);

private:
    friend ReturnToPool;
    using Ranges = std::map<std::byte*, Bytes>;

    Ranges::iterator try_grow(Bytes size);
    void join_with_next(Ranges::iterator range);

    Device& device_;
    Kind kind_;
    Bytes limit_;
    Bytes total_ = 0;
    std::set<std::byte*> slabs_;
    Ranges free_;
};

} // namespace moor::memory
