// Devices, and their primary contexts.
#include "stand_in.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace stand_in {
namespace {

bool has_begun = false;
std::array<cuda_context, device_count> primary_contexts = {{{0}, {1}}};
unsigned long long last_context_id = 0;

thread_local std::array<CUcontext, 16> stack; // the first entry is never popped
thread_local std::size_t top = 0;

Result check_device(int device)
{
    return !has_begun ? not_initialized : device >= 0 && device < device_count ? success : invalid_device;
}

} // namespace

std::mutex mutex;
std::map<std::string, long> counts;

bool refuses(const char* what)
{
    const char* setting = std::getenv("STAND_IN_REFUSES");
    return setting != nullptr && std::strstr(setting, what) != nullptr;
}

bool is_initialized()
{
    return has_begun;
}

CUcontext current_context()
{
    return stack[top] != nullptr && stack[top]->id != 0 ? stack[top] : nullptr;
}

} // namespace stand_in

using namespace stand_in;

extern "C" {

long stand_in_count(const char* name)
{
    const Lock lock(mutex);
    return counts[name];
}

int cuInit(unsigned)
{
    const Lock lock(mutex);
    has_begun = true;
    return success;
}

int cuGetErrorString(int result, const char** text)
{
    *text = result == illegal_address ? "an illegal memory access was encountered"
            : result == invalid_value ? "invalid argument"
                                      : "an error of the stand-in";
    return success;
}

int cuDeviceGetCount(int* count)
{
    *count = device_count;
    return check_device(0);
}

int cuDeviceGet(int* device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

int cuDeviceGetName(char* name, int length, int device)
{
    std::snprintf(name, length, "Stand-in");
    return check_device(device);
}

int cuDevicePrimaryCtxRetain(CUcontext* context, int device)
{
    const Lock lock(mutex);
    if (const Result result = check_device(device)) {
        return result;
    }
    *context = &primary_contexts[device];
    if ((*context)->id == 0) {
        **context = {device, ++last_context_id};
    }
    return success;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active)
{
    const Lock lock(mutex);
    const Result result = check_device(device);
    *flags = 0;
    *is_active = result == success && primary_contexts[device].id != 0 ? 1 : 0;
    return result;
}

int cuDevicePrimaryCtxReset_v2(int device)
{
    Lock lock(mutex);
    if (const Result result = check_device(device)) {
        return result;
    }
    wait_for_context(lock, &primary_contexts[device]);
    free_all(&primary_contexts[device]);
    primary_contexts[device].id = 0;
    return success;
}

int cuCtxGetCurrent(CUcontext* context)
{
    *context = stack[top];
    return check_device(0);
}

int cuCtxSetCurrent(CUcontext context)
{
    stack[top] = context;
    return check_device(0);
}

int cuCtxPushCurrent_v2(CUcontext context)
{
    if (context == nullptr || top + 1 == stack.size()) {
        return invalid_context;
    }
    stack[++top] = context;
    return success;
}

int cuCtxPopCurrent_v2(CUcontext* context)
{
    if (top == 0) {
        return invalid_context;
    }
    if (context != nullptr) {
        *context = stack[top];
    }
    top--;
    return success;
}

int cuCtxGetDevice(int* device)
{
    const Lock lock(mutex);
    if (current_context() == nullptr) {
        return invalid_context;
    }
    *device = current_context()->device;
    return success;
}

int cuCtxGetId(CUcontext context, unsigned long long* id)
{
    const Lock lock(mutex);
    *id = context->id;
    return *id != 0 ? success : context_is_destroyed;
}

int cuThreadExchangeStreamCaptureMode(int* mode)
{
    thread_local int own = 0;
    std::swap(own, *mode);
    return success;
}

} // extern "C"
