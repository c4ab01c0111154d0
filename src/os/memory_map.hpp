// Checks a buffer against /proc/self/maps, to explain why a system call or a transfer has failed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moor::os {

// A snapshot, which can take milliseconds to make. Without /proc it reports no faults.
class MemoryMap {
public:
    enum class Use : bool { read, write };

    MemoryMap();

    // If part of the buffer cannot be used, returns the rest of an error message that begins "the buffer of
    // ...".
    std::optional<std::string> find_fault(std::span<const std::byte> buffer, Use use) const;

private:
    struct Region {
        std::uintptr_t start = 0;
        std::uintptr_t end = 0;
        bool is_readable = false;
        bool is_writable = false;
        bool has_file = false;
    };

    std::vector<Region> regions_; // ascending
};

} // namespace moor::os
