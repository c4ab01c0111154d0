// Which kind of memory an address is in. Nothing is remembered between calls, so a buffer may be freed and
// its address used again.
#pragma once

#include "memory/driver_watch.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <cstdint>
#include <span>

namespace moor::memory {

class Device;

enum class Kind : std::uint8_t {
    host,
    pinned,  // host memory that devices reach too
    device,  // the CPU must not touch it
    managed, // the CPU could, but its pages would then leave the device
};

struct Location {
    Kind kind = Kind::host;
    Device* device = nullptr; // null unless it is device or managed memory

    std::span<std::byte> allocation = {};
    std::uint64_t allocation_id = 0; // never used again in this process
    bool is_shareable = false;       // other processes can map the allocation

    bool is_on_device() const { return kind >= Kind::device; }

    bool holds(const std::byte* address, Bytes size) const
    {
        return address >= allocation.data() && size <= std::ssize(allocation) - (address - allocation.data());
    }
};

// Any thread may call these. They go by `has_seen_driver`.
Location locate(const void* address);
bool is_in_device_memory(const void* address);       // or in managed memory; quicker than `locate`
std::uint64_t allocation_id_at(const void* address); // 0 for memory that the driver does not know

// A device that the program already uses, or null. Starting one would take hundreds of megabytes.
Device* device_in_use();

// For the first look at a buffer of the program's. Call it with the library's lock held.
inline bool is_on_device(const void* address)
{
    return may_have_driver() && has_driver() && is_in_device_memory(address);
}

} // namespace moor::memory
