// Allocations, and their sharing between processes.
//
// One reservation has three equal parts: device addresses, which stay inaccessible; their backing, at a fixed
// distance; and pinned and managed memory. The backing comes from one memfd, in which no offset is used
// twice.
#include "stand_in.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace stand_in {
namespace {

constexpr std::size_t part_size = std::size_t{16} << 30;
constexpr std::size_t granule = 64 << 10;
constexpr std::uint8_t any_device = 0xff;

enum class Kind : std::uint8_t { device, pooled, imported, managed, pinned };

struct Handle {
    long process;
    long descriptor;
    std::size_t offset;
    std::size_t size;
    const void* address; // in its owner
    long unused[3];
};

struct Allocation {
    Kind kind;
    std::size_t size;
    CUcontext context;
    unsigned long long id;
    Handle handle;
    unsigned syncs_memops = 0;

    bool is_on_device() const { return kind < Kind::managed; }
};

char* const space = static_cast<char*>(
    mmap(nullptr, 3 * part_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
std::map<char*, Allocation> allocations;
std::uint8_t owners[3 * part_size / granule]; // 1 more than the device that reaches each granule, or 0
unsigned long long last_id = 0;

std::size_t rounded(std::size_t size)
{
    return (size + granule - 1) / granule * granule;
}

std::size_t offset_of(const void* address)
{
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(space);
}

auto find(const void* address)
{
    auto at = allocations.upper_bound(static_cast<char*>(const_cast<void*>(address)));
    if (at == allocations.begin()) {
        return allocations.end();
    }
    --at;
    return offset_of(address) - offset_of(at->first) < at->second.size ? at : allocations.end();
}

// The lowest gap that fits, with a granule to spare after each allocation.
char* find_room(char* part, std::size_t size)
{
    char* next = part;
    for (auto at = allocations.lower_bound(part); at != allocations.end() && at->first < part + part_size;
         ++at) {
        if (next + size + granule <= at->first) {
            break;
        }
        next = at->first + rounded(at->second.size) + granule;
    }
    return next + size <= part + part_size ? next : nullptr;
}

Result add(void** address, Kind kind, Handle handle, int descriptor)
{
    const Allocation allocation = {kind, handle.size, current_context(), ++last_id, handle};
    const std::size_t size = rounded(handle.size);
    char* const start = find_room(allocation.is_on_device() ? space : space + 2 * part_size, size);
    if (start == nullptr || mmap(for_cpu(start), size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                                 descriptor, static_cast<off_t>(handle.offset)) == MAP_FAILED) {
        return out_of_memory;
    }
    std::memset(&owners[offset_of(start) / granule],
                allocation.is_on_device() ? allocation.context->device + 1 : any_device, size / granule);
    Handle& kept = allocations.emplace(start, allocation).first->second.handle;
    kept.address = kind == Kind::imported ? kept.address : start;
    *address = start;
    return success;
}

Result allocate(void** address, std::size_t size, Kind kind)
{
    static const int file = memfd_create("stand-in", MFD_CLOEXEC);
    // Sparse, and sized only once, since the program may lower its RLIMIT_FSIZE later.
    static const bool has_room = ftruncate(file, off_t{1} << 46) == 0;
    static std::size_t file_used = 0;

    const Lock lock(mutex);
    if (current_context() == nullptr) {
        return invalid_context;
    }
    if (size == 0 || size > part_size) {
        return size == 0 ? invalid_value : out_of_memory;
    }
    const Handle handle = {getpid(), file, file_used, size, nullptr, {}};
    file_used += rounded(size);
    return has_room ? add(address, kind, handle, file) : out_of_memory;
}

auto unmap(std::map<char*, Allocation>::iterator at)
{
    const std::size_t size = rounded(at->second.size);
    if (at->second.kind != Kind::imported) {
        madvise(for_cpu(at->first), size, MADV_REMOVE);
    }
    if (mmap(for_cpu(at->first), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
             0) == MAP_FAILED) {
        std::abort();
    }
    std::memset(&owners[offset_of(at->first) / granule], 0, size / granule);
    return allocations.erase(at);
}

// Like the real driver, it first waits for all the work of the allocation's context.
Result release(void* address, bool is_import)
{
    Lock lock(mutex);
    const auto at = allocations.find(static_cast<char*>(address));
    if (at == allocations.end() || (at->second.kind == Kind::imported) != is_import) {
        return invalid_value;
    }
    wait_for_context(lock, at->second.context);
    counts["closes"] += is_import ? 1 : 0;
    unmap(at);
    return success;
}

template <class Value>
void give(void* to, Value value)
{
    std::memcpy(to, &value, sizeof value);
}

// For memory that the driver does not know, every attribute is 0.
bool give_attribute(int name, void* to, const void* address, const char* start, const Allocation& allocation)
{
    const bool is_known = start != nullptr;
    switch (name) {
    case 1:
        give(to, allocation.kind == Kind::pooled ? nullptr : static_cast<void*>(allocation.context));
        return true;
    case 2:
        give(to, !is_known ? 0U : allocation.kind == Kind::pinned ? 1U : 2U);
        return true;
    case 3:
        give(to, is_known ? address : nullptr);
        return current_context() != nullptr;
    case 6:
        give(to, allocation.syncs_memops);
        return true;
    case 7:
        give(to, allocation.id);
        return true;
    case 8:
        give(to, allocation.kind == Kind::managed ? 1U : 0U);
        return true;
    case 9:
        give(to, is_known ? allocation.context->device : -2);
        return true;
    case 10:
        give(to, is_known && allocation.kind == Kind::device ? 1U : 0U);
        return true;
    case 11:
        give(to, start);
        return true;
    case 12:
        give(to, allocation.size);
        return true;
    default:
        return false;
    }
}

} // namespace

Reach reach_of(const void* address, std::size_t size)
{
    if (offset_of(address) >= 3 * part_size) {
        return Reach::pageable;
    }
    const auto at = find(address);
    if (at == allocations.end() || offset_of(address) - offset_of(at->first) + size > at->second.size) {
        return Reach::invalid;
    }
    return at->second.kind == Kind::pinned ? Reach::host : Reach::device;
}

void* for_cpu(const void* address)
{
    return static_cast<char*>(const_cast<void*>(address)) + (offset_of(address) < part_size ? part_size : 0);
}

void* for_kernel(int device, std::uint64_t address, int size)
{
    const std::size_t offset = address - reinterpret_cast<std::uintptr_t>(space);
    const std::uint8_t owner = offset < 3 * part_size ? owners[offset / granule] : 0;
    return (owner == device + 1 || owner == any_device) && address % size == 0 ? for_cpu(space + offset)
                                                                               : nullptr;
}

void free_all(CUcontext context)
{
    for (auto at = allocations.begin(); at != allocations.end();) {
        at = at->second.context == context ? unmap(at) : std::next(at);
    }
}

} // namespace stand_in

using namespace stand_in;

extern "C" {

void* stand_in_backing(const void* address)
{
    return offset_of(address) < part_size ? for_cpu(address) : nullptr;
}

int cuMemAlloc_v2(void** address, std::size_t size)
{
    Dl_info caller = {};
    if (refuses("pools") && dladdr(__builtin_return_address(0), &caller) != 0 &&
        std::strstr(caller.dli_fname, "libmpi") != nullptr) {
        return out_of_memory;
    }
    return allocate(address, size, Kind::device);
}

int cuMemAllocAsync(void** address, std::size_t size, CUstream)
{
    return allocate(address, size, Kind::pooled);
}

int cuMemAllocManaged(void** address, std::size_t size, unsigned)
{
    return allocate(address, size, Kind::managed);
}

int cuMemHostAlloc(void** address, std::size_t size, unsigned)
{
    return allocate(address, size, Kind::pinned);
}

int cuMemFree_v2(void* address)
{
    return release(address, false);
}

int cuMemFreeHost(void* address)
{
    return release(address, false);
}

int cuMemGetInfo_v2(std::size_t* free_bytes, std::size_t* total_bytes)
{
    const Lock lock(mutex);
    *free_bytes = *total_bytes = part_size;
    for (const auto& [start, allocation] : allocations) {
        *free_bytes -= allocation.is_on_device() ? allocation.size : 0;
    }
    return success;
}

int cuPointerGetAttributes(unsigned count, const int* names, void* const* values, const void* address)
{
    const Lock lock(mutex);
    if (!is_initialized()) {
        return not_initialized;
    }
    const auto at = find(address);
    for (unsigned index = 0; index < count; index++) {
        if (at == allocations.end()
                ? !give_attribute(names[index], values[index], address, nullptr, {})
                : !give_attribute(names[index], values[index], address, at->first, at->second)) {
            return invalid_value;
        }
    }
    return success;
}

int cuPointerSetAttribute(const unsigned* value, int name, const void* address)
{
    const Lock lock(mutex);
    const auto at = find(address);
    if (at == allocations.end() || name != 6) {
        return invalid_value;
    }
    at->second.syncs_memops = *value;
    return success;
}

int cuIpcGetMemHandle(Handle* handle, const void* address)
{
    const Lock lock(mutex);
    const auto at = find(address);
    if (current_context() == nullptr) {
        return invalid_context;
    }
    if (at == allocations.end() || at->second.kind != Kind::device) {
        return invalid_value;
    }
    *handle = at->second.handle;
    return success;
}

int cuIpcOpenMemHandle_v2(void** address, Handle handle, unsigned)
{
    const Lock lock(mutex);
    if (current_context() == nullptr || handle.process == getpid()) {
        return invalid_context;
    }
    if (std::ranges::any_of(allocations, [&](const auto& entry) {
            const Handle& open = entry.second.handle;
            return open.process == handle.process && open.address == handle.address &&
                   open.offset != handle.offset;
        })) {
        return already_mapped;
    }
    const std::string path =
        "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.descriptor);
    const int file = refuses("ipc") ? -1 : open(path.c_str(), O_RDWR | O_CLOEXEC);
    if (file < 0) {
        return peer_access_unsupported;
    }
    counts["opens"]++;
    const Result result = add(address, Kind::imported, handle, file);
    close(file);
    return result;
}

int cuIpcCloseMemHandle(void* address)
{
    return release(address, true);
}

} // extern "C"
