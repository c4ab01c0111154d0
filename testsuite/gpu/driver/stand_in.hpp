// A stand-in for NVIDIA's driver, for machines that have no GPU. It is stricter than the real one:
//
// - Device memory faults when the CPU touches it, and a kernel fails on memory that its device cannot reach.
// - Queued work happens as late as it can, so a missing wait gives wrong data.
// - A freed address is used again at once. A stale IPC mapping of it shows zeros, and blocks the new handle.
// - Loading a module, freeing memory and closing a handle wait for all of the context's streams.
//
// STAND_IN_REFUSES injects a fault: `ipc` fails the opening of handles, `pools` libmpi's allocations of
// device memory, and `kernels` the loading of modules.
#pragma once

#include "../cuda.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

struct cuda_context {
    int device = 0;
    unsigned long long id = 0; // 0 while it is not active
    int error = 0;             // a kernel's fault, which every later wait reports
};

struct cuda_stream {
    CUcontext context;
    unsigned long long context_id;
    bool is_blocking;

    // A step returns false if it must be tried again.
    std::deque<std::function<bool()>> steps = {};
    long finished = 0;
};

namespace stand_in {

enum Result : int {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    invalid_device = 101,
    invalid_context = 201,
    already_mapped = 208,
    peer_access_unsupported = 217,
    invalid_ptx = 218,
    invalid_handle = 400,
    not_found = 500,
    not_ready = 600,
    illegal_address = 700,
    context_is_destroyed = 709,
};

constexpr int device_count = 2;

// Every call holds it, except while it waits.
extern std::mutex mutex;
using Lock = std::unique_lock<std::mutex>;

extern std::map<std::string, long> counts;

// contexts.cpp
bool refuses(const char* what);
bool is_initialized();
CUcontext current_context(); // null unless it is active

// memory.cpp
enum class Reach : std::uint8_t { pageable, host, device, invalid };
Reach reach_of(const void* address, std::size_t size);
void* for_cpu(const void* address);
void* for_kernel(int device, std::uint64_t address, int size); // null if the access would fault
void free_all(CUcontext context);

// streams.cpp
Result enqueue(CUstream stream, std::function<bool()> step);
Result wait_for_context(Lock& lock, CUcontext context);

} // namespace stand_in
