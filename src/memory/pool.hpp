// Moor's own device memory and pinned memory. A pool grows up to its limit and never shrinks, because the
// driver waits for all of the program's work before it frees anything.
#pragma once

#include "memory/location.hpp"

#include <map>
#include <memory>

namespace moor::memory {

class Pool;

struct ReturnToPool {
    Pool* pool = nullptr;
    Bytes size = 0;

    void operator()(std::byte* memory) const;
};

// No queued work may still use a block when it is destroyed.
using Block = std::unique_ptr<std::byte, ReturnToPool>;

class Pool {
public:
    Pool(Device& device, Kind kind, Bytes limit) : device_(device), kind_(kind), room_(limit) {}

    // Null at the limit, or if the device is full.
    Block try_take(Bytes size);

private:
    friend ReturnToPool;

    Device& device_;
    Kind kind_;
    Bytes room_;
    std::multimap<Bytes, std::byte*> idle_; // by size
};

} // namespace moor::memory
