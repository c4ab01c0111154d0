// The part of NVIDIA's driver API that Moor calls, declared here so that a build needs no CUDA. It takes a
// driver for CUDA 12.0 or later.
#pragma once

#include "memory/device.hpp"

#include <string_view>

namespace moor::memory::cuda {

constexpr const char* library_name = "libcuda.so.1";
constexpr std::string_view library_stem = "libcuda.so"; // it is also loaded under longer and shorter names

enum class Result : int { success = 0, invalid_value = 1, not_ready = 600, illegal_address = 700 };

using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;

enum class Attribute : int {
    context = 1,
    memory_type = 2,
    device_pointer = 3,
    sync_memops = 6,
    buffer_id = 7,
    is_managed = 8,
    device_ordinal = 9,
    is_legacy_ipc_capable = 10,
    range_start = 11,
    range_size = 12,
};

enum class MemoryType : unsigned { unknown = 0, host = 1, device = 2 };

constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_disable_timing = 2;
constexpr unsigned host_alloc_portable_and_mapped = 3;
constexpr unsigned ipc_lazy_enable_peer_access = 1;
constexpr int capture_mode_relaxed = 2;

// This one is found apart from the rest, so that a program with an older driver can still send host memory.
// It fails until the program has initialized the driver.
Result get_attributes(std::span<const Attribute> attributes, void* const* values, const void* address);

// Device addresses are 64-bit integers in the driver's header, and are passed as pointers are.
struct Driver {
    Driver();

    Result (*error_string)(Result, const char**);
    Result (*set_attribute)(const void* value, Attribute, const void* address);

    Result (*device_count)(int*);
    Result (*get_device)(int* device, int ordinal);
    Result (*primary_context_state)(int device, unsigned* flags, int* is_active);
    Result (*retain_primary_context)(Context*, int device);
    Result (*current_context)(Context*);
    Result (*current_device)(int*);
    Result (*context_id)(Context, unsigned long long*);
    Result (*push_context)(Context);
    Result (*pop_context)(Context*);
    Result (*exchange_capture_mode)(int*);

    Result (*allocate)(std::byte**, std::size_t);
    Result (*allocate_pinned)(std::byte**, std::size_t, unsigned flags);
    Result (*ipc_share)(ShareHandle*, const std::byte*);
    Result (*ipc_open)(std::byte**, ShareHandle, unsigned flags);
    Result (*ipc_close)(std::byte*);

    Result (*create_stream)(Stream*, unsigned flags, int priority);
    Result (*wait_for_stream)(Stream);
    Result (*copy)(std::byte* to, const std::byte* from, std::size_t, Stream);
    Result (*create_event)(Event*, unsigned flags);
    Result (*record_event)(Event, Stream);
    Result (*query_event)(Event);
    Result (*record_context_event)(Context, Event); // null before CUDA 12.5

    Result (*load_module)(Module*, const char* ptx);
    Result (*find_function)(Function*, Module, const char* name);
    Result (*launch)(Function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                     unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Stream, void** arguments,
                     void** extra);
};

const Driver& driver();

// Finds all the functions now, which needs the dynamic loader's lock. A failure comes again when one is used.
void bind_early() noexcept;

// Throws unless the result is a success. `action` completes "the GPU's driver could not".
void check(Result result, const char* action);

// Makes a context current for a while. It also keeps Moor's calls from ruining a graph that the program is
// capturing.
class CurrentContext {
public:
    explicit CurrentContext(Context context);
    CurrentContext(const CurrentContext&) = delete;
    CurrentContext& operator=(const CurrentContext&) = delete;
    ~CurrentContext();

private:
    int capture_mode_ = capture_mode_relaxed;
};

} // namespace moor::memory::cuda
