#include "memory/cuda/driver.hpp"

#include "os/shared_library.hpp"
#include "util/error.hpp"

#include <atomic>

namespace moor::memory::cuda {
namespace {

os::SharedLibrary library()
{
    return {library_name, "an NVIDIA driver for CUDA 12.0 or later, which is release 525"};
}

struct AttributeQuery {
    AttributeQuery() { library().find(get_attributes, "cuPointerGetAttributes"); }

    Result (*get_attributes)(unsigned, const Attribute*, void* const*, const void*) = nullptr;
};

// Threads may bind at the same time. With a static local, one that has the loader's lock would wait for one
// that wants it.
template <class Functions>
const Functions& bound()
{
    static constinit std::atomic<const Functions*> first = nullptr;
    if (first.load(std::memory_order_acquire) == nullptr) [[unlikely]] {
        const auto* const own = new Functions;
        if (const Functions* none = nullptr; !first.compare_exchange_strong(none, own)) {
            delete own;
        }
    }
    return *first.load(std::memory_order_acquire);
}

} // namespace

Result get_attributes(std::span<const Attribute> attributes, void* const* values, const void* address)
{
    return bound<AttributeQuery>().get_attributes(static_cast<unsigned>(attributes.size()), attributes.data(),
                                                  values, address);
}

Driver::Driver()
{
    const os::SharedLibrary cuda = library();
    cuda.find(error_string, "cuGetErrorString");
    cuda.find(set_attribute, "cuPointerSetAttribute");
    cuda.find(device_count, "cuDeviceGetCount");
    cuda.find(get_device, "cuDeviceGet");
    cuda.find(primary_context_state, "cuDevicePrimaryCtxGetState");
    cuda.find(retain_primary_context, "cuDevicePrimaryCtxRetain");
    cuda.find(current_context, "cuCtxGetCurrent");
    cuda.find(current_device, "cuCtxGetDevice");
    cuda.find(context_id, "cuCtxGetId");
    cuda.find(push_context, "cuCtxPushCurrent_v2");
    cuda.find(pop_context, "cuCtxPopCurrent_v2");
    cuda.find(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    cuda.find(allocate, "cuMemAlloc_v2");
    cuda.find(allocate_pinned, "cuMemHostAlloc");
    cuda.find(ipc_share, "cuIpcGetMemHandle");
    cuda.find(ipc_open, "cuIpcOpenMemHandle_v2");
    cuda.find(ipc_close, "cuIpcCloseMemHandle");
    cuda.find(create_stream, "cuStreamCreateWithPriority");
    cuda.find(wait_for_stream, "cuStreamSynchronize");
    cuda.find(copy, "cuMemcpyAsync");
    cuda.find(create_event, "cuEventCreate");
    cuda.find(record_event, "cuEventRecord");
    cuda.find(query_event, "cuEventQuery");
    cuda.find_optional(record_context_event, "cuCtxRecordEvent");
    cuda.find(load_module, "cuModuleLoadData");
    cuda.find(find_function, "cuModuleGetFunction");
    cuda.find(launch, "cuLaunchKernel");
}

const Driver& driver()
{
    return bound<Driver>();
}

void bind_early() noexcept
{
    try {
        bound<AttributeQuery>();
        driver();
    } catch (const Error&) {
        return;
    }
}

void check(Result result, const char* action)
{
    if (result == Result::success) [[likely]] {
        return;
    }
    const char* text = nullptr;
    driver().error_string(result, &text);
    const bool suggests_bad_buffer = result == Result::invalid_value || result == Result::illegal_address;
    const char* advice =
        suggests_bad_buffer
            ? "check the call's address, count and datatype against the allocation; compute-sanitizer helps"
            : "check the program's own CUDA calls, since one that failed earlier makes all later ones fail";
    throw DeviceError(fmt::format("the GPU's driver could not {}: {} (CUDA error {})\n  try: {}", action,
                                  text != nullptr ? text : "unknown error", static_cast<int>(result),
                                  advice));
}

CurrentContext::CurrentContext(Context context)
{
    check(driver().push_context(context), "use the buffer's context");
    driver().exchange_capture_mode(&capture_mode_);
}

CurrentContext::~CurrentContext()
{
    Context popped = nullptr;
    driver().exchange_capture_mode(&capture_mode_);
    driver().pop_context(&popped);
}

} // namespace moor::memory::cuda
