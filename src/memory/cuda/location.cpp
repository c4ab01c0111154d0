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
        device = std::make_unique<ContextDevice>(context);
    }
    return device.get();
}

// Memory that belongs to no context is used in its device's primary one, as the CUDA runtime uses it.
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
    Context context = nullptr; // null for memory from a pool, or from the virtual memory calls
    unsigned is_managed = 0;
    unsigned is_ipc_capable = 0;
    unsigned syncs_memops = 0;
    int ordinal = 0;
    unsigned long long id = 0;
    std::byte* start = nullptr;
    std::size_t size = 0;
};

// The value is 0 unless the driver knows the memory.
template <class Value>
Value attribute_of(const void* address, Attribute name)
{
    Value value = {};
    void* const values[] = {&value};
    return has_seen_driver() && get_attributes({&name, 1}, values, address) == Result::success ? value
                                                                                               : Value();
}

// None of these needs a current context.
Facts facts_of(const void* address)
{
    using enum Attribute;
    static constexpr Attribute names[] = {
        context,        is_managed, is_legacy_ipc_capable, sync_memops,
        device_ordinal, buffer_id,  range_start,           range_size,
    };
    Facts facts;
    void* const values[] = {
        &facts.context, &facts.is_managed, &facts.is_ipc_capable, &facts.syncs_memops,
        &facts.ordinal, &facts.id,         &facts.start,          &facts.size,
    };
    check(get_attributes(names, values, address), "describe a buffer");
    return facts;
}

// Registered memory may have another address on the device, and is then taken as pageable.
bool is_mapped_in_place(const void* address, Context context)
{
    if (context == nullptr) {
        return false;
    }
    const CurrentContext current(context);
    return attribute_of<const void*>(address, Attribute::device_pointer) == address;
}

} // namespace
} // namespace cuda

Location locate(const void* address)
{
    const auto type = cuda::attribute_of<cuda::MemoryType>(address, cuda::Attribute::memory_type);
    if (type != cuda::MemoryType::host && type != cuda::MemoryType::device) {
        return {};
    }
    const cuda::Facts facts = cuda::facts_of(address);
    const std::span allocation(facts.start, facts.size);
    if (type == cuda::MemoryType::host) {
        return {cuda::is_mapped_in_place(address, facts.context) ? Kind::pinned : Kind::host, nullptr,
                allocation, facts.id};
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
    return cuda::attribute_of<cuda::MemoryType>(address, cuda::Attribute::memory_type) ==
           cuda::MemoryType::device;
}

std::uint64_t allocation_id_at(const void* address)
{
    return cuda::attribute_of<unsigned long long>(address, cuda::Attribute::buffer_id);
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
