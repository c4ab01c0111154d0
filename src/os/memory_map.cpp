#include "os/memory_map.hpp"

#include "os/descriptor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>

namespace moor::os {
namespace {

// Tests the address with write(), which fails with EFAULT where a load would raise a signal.
bool kernel_can_read(std::uintptr_t address)
{
    const Pipe pipe = open_pipe();
    if (!pipe.writer) {
        return true;
    }
    return write(pipe.writer.get(), reinterpret_cast<const void*>(address), 1) == 1 || errno != EFAULT;
}

std::string describe_bad_buffer(std::span<const std::byte> buffer, MemoryMap::Use use, std::uintptr_t bad,
                                const char* condition)
{
    const std::uintptr_t offset = bad - reinterpret_cast<std::uintptr_t>(buffer.data());
    return fmt::format(
        "cannot be {}: it has {} bytes at {}, and the memory at byte {} {}\n"
        "  likely cause: {}\n"
        "  try: check the call's address, count and datatype against the allocation; -fsanitize=address "
        "helps",
        use == MemoryMap::Use::read ? "read" : "written", buffer.size(),
        static_cast<const void*>(buffer.data()), offset, condition,
        offset != 0 ? "the count is too large, as when it is given in bytes and not in elements"
                    : "the address is wrong, or is that of freed memory, of a constant, or of memory on a "
                      "GPU that is not NVIDIA's");
}

} // namespace

// Each line starts with "START-END PERMISSIONS OFFSET DEVICE INODE".
MemoryMap::MemoryMap()
{
    std::ifstream table("/proc/self/maps");
    table.imbue(std::locale::classic());
    Region region;
    char dash = 0;
    std::string permissions;
    std::string skipped;
    std::string inode;
    while (table >> std::hex >> region.start >> dash >> region.end >> permissions >> skipped >> skipped >>
           inode) {
        region.is_readable = permissions[0] == 'r';
        region.is_writable = permissions[1] == 'w';
        region.has_file = inode != "0";
        regions_.push_back(region);
        table.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    }
}

std::optional<std::string> MemoryMap::find_fault(std::span<const std::byte> buffer, Use use) const
{
    auto next = reinterpret_cast<std::uintptr_t>(buffer.data());
    const std::uintptr_t end = next + buffer.size();
    while (next < end && !regions_.empty()) {
        const auto region = std::ranges::upper_bound(regions_, next, {}, &Region::end);
        if (region == regions_.end() || region->start > next) {
            return describe_bad_buffer(buffer, use, next, "is not mapped");
        }
        if (!region->is_writable && (use == Use::write || !region->is_readable)) {
            return describe_bad_buffer(buffer, use, next,
                                       region->is_readable ? "is read-only" : "is protected");
        }
        const std::uintptr_t stop = std::min(end, region->end);
        if (region->has_file && !kernel_can_read(stop - 1)) {
            std::uintptr_t bad = stop - 1;
            while (next < bad) {
                const std::uintptr_t middle = next + (bad - next) / 2;
                if (kernel_can_read(middle)) {
                    next = middle + 1;
                } else {
                    bad = middle;
                }
            }
            return describe_bad_buffer(buffer, use, bad, "lies past the end of a mapped file");
        }
        next = stop;
    }
    return std::nullopt;
}

} // namespace moor::os
