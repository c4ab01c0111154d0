#include "memory/cuda/driver.hpp"

#include "os/shared_library.hpp"
#include "util/error.hpp"

namespace moor::memory::cuda {
namespace {

const os::SharedLibrary& library()
{
    static const auto* const loaded =
        new os::SharedLibrary(library_name, "an NVIDIA driver for CUDA 12.0 or later, which is release 525");
    return *loaded;
}

auto attribute_function()
{
    static const auto function = [] {
        Result (*found)(unsigned, const Attribute*, void* const*, const void*) = nullptr;
        library().find(found, "cuPointerGetAttributes");
        return found;
    }();
    return function;
}

} // namespace

Result get_attributes(std::span<const Attribute> attributes, void* const* values, const void* address)
{
    return attribute_function()(static_cast<unsigned>(attributes.size()), attributes.data(), values, address);
}

Driver::Driver()
{
    const os::SharedLibrary& cuda = library();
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
    static const Driver functions;
    return functions;
}

void bind_early() noexcept
{
    try {
        attribute_function();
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
