// What this process may do with its memory, for explaining a system call or a transfer that has failed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moor::os {

// A snapshot, which takes up to milliseconds. Without /proc it finds fault with nothing.
class MemoryMap {
public:
    enum class Use : bool { read, write };

    MemoryMap();

    // The rest of an error message that begins "the buffer of ...", if there is a part that cannot be used.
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
