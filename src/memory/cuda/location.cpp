// location.hpp, for NVIDIA's GPUs.
#include "memory/location.hpp"

#include "memory/cuda/context_device.hpp"

#include <mutex>

namespace moor::memory {
namespace cuda {
namespace {

struct Devices {
    std::mutex mutex;
    std::map<unsigned long long, std::unique_ptr<ContextDevice>> by_context_id;
    std::map<int, Context> primary_contexts;
};

Devices& devices()
{
    static auto* const all = new Devices;
    return *all;
}

// A context that the program resets keeps its address, but gets a new id.
Device* device_of(Context context)
{
    unsigned long long id = 0;
    check(driver().context_id(context, &id), "identify a context");
    const std::lock_guard lock(devices().mutex);
    std::unique_ptr<ContextDevice>& device = devices().by_context_id[id];
    if (!device) {
        device = std::make_unique<ContextDevice>(context, id);
    }
    return device.get();
}

// Null unless the program has started it.
Context primary_context(int ordinal, bool must_be_active)
{
    int device = 0;
    unsigned flags = 0;
    int is_active = 0;
    check(driver().get_device(&device, ordinal), "find a device");
    check(driver().primary_context_state(device, &flags, &is_active), "describe a device");
    if (is_active == 0 && must_be_active) {
        return nullptr;
    }
    const std::lock_guard lock(devices().mutex);
    Context& context = devices().primary_contexts[ordinal];
    if (context == nullptr || is_active == 0) {
        check(driver().retain_primary_context(&context, device), "open a device");
    }
    return context;
}

struct Facts {
    MemoryType type = MemoryType::unknown;
    Context context = nullptr; // null for memory from a pool, or from the virtual memory calls
    const void* device_pointer = nullptr;
    unsigned is_managed = 0;
    unsigned is_ipc_capable = 0;
    unsigned syncs_memops = 0;
    int ordinal = 0;
    unsigned long long id = 0;
    std::byte* start = nullptr;
    std::size_t size = 0;
};

Facts facts_of(const void* address)
{
    using enum Attribute;
    static constexpr Attribute names[] = {
        memory_type, context,        device_pointer, is_managed,  is_legacy_ipc_capable,
        sync_memops, device_ordinal, buffer_id,      range_start, range_size,
    };
    Facts facts;
    void* const values[] = {
        &facts.type,           &facts.context,      &facts.device_pointer, &facts.is_managed,
        &facts.is_ipc_capable, &facts.syncs_memops, &facts.ordinal,        &facts.id,
        &facts.start,          &facts.size,
    };
    return get_attributes(names, values, address) == Result::success ? facts : Facts();
}

} // namespace
} // namespace cuda

Location locate(const void* address)
{
    const cuda::Facts facts = has_seen_driver() ? cuda::facts_of(address) : cuda::Facts();
    const std::span allocation(facts.start, facts.size);
    if (facts.type == cuda::MemoryType::host && facts.device_pointer == address) {
        return {Kind::pinned, nullptr, allocation, facts.id};
    }
    if (facts.type != cuda::MemoryType::device) {
        return {};
    }

    // Without this, cudaMemcpy may return while its data is still on the way to the device. Other MPIs set it
    // too, and programs send straight after such a copy.
    if (facts.syncs_memops == 0 && facts.is_ipc_capable != 0) {
        const unsigned yes = 1;
        cuda::driver().set_attribute(&yes, cuda::Attribute::sync_memops, address);
    }
    const cuda::Context context =
        facts.context != nullptr ? facts.context : cuda::primary_context(facts.ordinal, false);
    return {facts.is_managed != 0 ? Kind::managed : Kind::device, cuda::device_of(context), allocation,
            facts.id, facts.is_ipc_capable != 0};
}

bool is_in_device_memory(const void* address)
{
    static constexpr cuda::Attribute names[] = {cuda::Attribute::memory_type};
    cuda::MemoryType type = cuda::MemoryType::unknown;
    void* const values[] = {&type};
    return has_seen_driver() && cuda::get_attributes(names, values, address) == cuda::Result::success &&
           type == cuda::MemoryType::device;
}

Device* device_in_use()
{
    cuda::Context context = nullptr;
    int count = 0;
    if (!has_seen_driver() || cuda::driver().current_context(&context) != cuda::Result::success ||
        cuda::driver().device_count(&count) != cuda::Result::success) {
        return nullptr;
    }
    if (unsigned long long id = 0;
        context != nullptr && cuda::driver().context_id(context, &id) != cuda::Result::success) {
        context = nullptr; // the program has reset it
    }
    for (int ordinal = 0; context == nullptr && ordinal < count; ordinal++) {
        context = cuda::primary_context(ordinal, true);
    }
    return context != nullptr ? cuda::device_of(context) : nullptr;
}

} // namespace moor::memory
