#include "datatype/device_copy.hpp"

#include "datatype/walk.hpp"

namespace moor::datatype {
namespace {

using memory::Device;
using memory::Kind;
using memory::Queue;
using Tables = std::array<Ref<const ShapeTable>, 2>;

// The standard lets a datatype span several allocations only if its displacements are addresses.
bool has_addresses(const Buffer& buffer)
{
    return std::abs(reinterpret_cast<Bytes>(buffer.address)) <
           std::abs(buffer.layout->description().first_byte);
}

const std::byte* first_byte_of(const Buffer& buffer)
{
    return displace(buffer.address, buffer.is_plain() ? 0 : buffer.layout->description().first_byte);
}

// Calls action(address) for the first run, and for each later one that may be in another allocation.
template <class Action>
void for_each_allocation(const Buffer& buffer, Bytes offset, Bytes size, Action action)
{
    constexpr Bytes page = 4 * KiB;
    std::span<const std::byte> known;
    for_each_run(*buffer.layout, offset, size, [&](const Span& run) {
        const std::byte* address = displace(buffer.address, run.offset);
        if (address < known.data() || address >= known.data() + known.size()) {
            known = action(address);
            if (known.empty()) {
                known = {displace(address, -(reinterpret_cast<Bytes>(address) % page)), page};
            }
        }
    });
}

memory::Scattered describe(const Placed& side, Device& device, Ref<const ShapeTable>& table, Bytes& low_bits)
{
    memory::Scattered scattered = {.first_byte = first_byte_of(side.buffer), .offset = side.offset};
    if (!side.buffer.is_contiguous()) {
        scattered.item_size = side.buffer.layout->size();
        scattered.item_extent = side.buffer.layout->extent();
        if (const Shape* shape = side.buffer.layout->description().shape) {
            table = ShapeTable::of(*shape, device);
            scattered.table = table->address();
            scattered.root = table->root();
            low_bits |= table->low_bits();
        }
    }
    low_bits |= reinterpret_cast<Bytes>(scattered.first_byte) | scattered.offset | scattered.item_size |
                scattered.item_extent;
    return scattered;
}

// For a device that has no kernels. At most one side is scattered.
void enqueue_run_by_run(Device& device, Queue queue, const Placed& to, const Placed& from, Bytes size)
{
    const bool is_packing = to.buffer.is_contiguous();
    const Placed& scattered = is_packing ? from : to;
    std::byte* next = is_packing ? to.buffer.address + to.offset : from.buffer.address + from.offset;
    for_each_run(*scattered.buffer.layout, scattered.offset, size, [&](const Span& run) {
        std::byte* const address = displace(scattered.buffer.address, run.offset);
        device.enqueue(queue, is_packing ? next : address, is_packing ? address : next, run.size);
        next += run.size;
    });
}

// Returns the device that has the work, or null if none can do it alone.
Device* try_enqueue(Queue queue, const Placed& to, const Placed& from, Bytes size, Tables& tables)
{
    Device* const device = to.is_on_device() ? to.location.device : from.location.device;
    if (device == nullptr || to.location.kind == Kind::host || from.location.kind == Kind::host) {
        return nullptr;
    }
    if (to.buffer.is_contiguous() && from.buffer.is_contiguous()) {
        device->enqueue(queue, to.buffer.address + to.offset, from.buffer.address + from.offset, size);
        return device;
    }
    if (from.is_on_device() && from.location.device != device) {
        return nullptr;
    }
    if (!device->has_kernels()) {
        if (!to.buffer.is_contiguous() && !from.buffer.is_contiguous()) {
            return nullptr;
        }
        enqueue_run_by_run(*device, queue, to, from, size);
        return device;
    }
    Bytes low_bits = size | memory::ScatteredCopy::max_word;
    const memory::Scattered destination = describe(to, *device, tables[0], low_bits);
    const memory::Scattered source = describe(from, *device, tables[1], low_bits);
    device->enqueue(queue, {destination, source, size, low_bits & -low_bits});
    return device;
}

void copy_run_by_run(const Placed& to, const Placed& from, Bytes size)
{
    const Placed& mixed = from.is_mixed ? from : to;
    Bytes done = 0;
    for_each_run(*mixed.buffer.layout, mixed.offset, size, [&](const Span& run) {
        const Placed one =
            place(plain_bytes(displace(mixed.buffer.address, run.offset), run.size), 0, run.size);
        copy(from.is_mixed ? to.after(done) : one, from.is_mixed ? one : from.after(done), run.size);
        done += run.size;
    });
}

// One half of the bounce buffer fills while the other empties. A device's work is queued before the CPU's.
void copy_through_bounce(const Placed& to, const Placed& from, Bytes size)
{
    const std::span bounce = (to.is_on_device() ? to : from).location.device->bounce_buffer();
    const Bytes part = std::ssize(bounce) / 2;
    const auto half_for = [&](Bytes offset) {
        return place_bytes(bounce.data() + offset / part % 2 * part, part, Kind::pinned);
    };

    for (Bytes filled = 0; filled < size + part; filled += part) {
        std::array<Device*, 2> busy = {};
        std::array<Tables, 2> tables;
        for (const bool is_filling : {from.is_on_device(), !from.is_on_device()}) {
            const Bytes offset = is_filling ? filled : filled - part;
            if (offset < 0 || offset >= size) {
                continue;
            }
            const Placed destination = is_filling ? half_for(offset) : to.after(offset);
            const Placed source = is_filling ? from.after(offset) : half_for(offset);
            const Bytes length = std::min(part, size - offset);
            busy[is_filling] = try_enqueue(Queue::blocking, destination, source, length, tables[is_filling]);
            if (busy[is_filling] == nullptr) {
                copy_on_cpu(destination.buffer, destination.offset, source.buffer, source.offset, length);
            }
        }
        for (Device* device : busy) {
            if (device != nullptr) {
                device->wait(Queue::blocking);
            }
        }
    }
}

} // namespace

bool has_device_memory(const Buffer& buffer, Bytes offset, Bytes size)
{
    if (buffer.is_contiguous() || !has_addresses(buffer)) {
        return !buffer.is_plain() && size != 0 &&
               (buffer.is_contiguous() || memory::is_in_device_memory(first_byte_of(buffer)));
    }
    bool has_found = false;
    for_each_allocation(buffer, offset, size, [&](const std::byte* address) {
        has_found = has_found || memory::is_in_device_memory(address);
        return std::span<const std::byte>();
    });
    return has_found;
}

// Only a contiguous range that is pinned throughout counts as pinned.
Placed place(const Buffer& buffer, Bytes offset, Bytes size)
{
    Placed placed = {buffer, {}, offset};
    if (buffer.is_contiguous() || !has_addresses(buffer)) {
        placed.location = memory::locate(first_byte_of(buffer));
        if (!placed.is_on_device() &&
            !(buffer.is_plain() && placed.location.holds(buffer.address + offset, size))) {
            placed.location = {};
        }
        return placed;
    }

    std::optional<Device*> only;
    for_each_allocation(buffer, offset, size, [&](const std::byte* address) {
        const memory::Location location = memory::locate(address);
        placed.is_mixed = placed.is_mixed || only.value_or(location.device) != location.device;
        only = location.device;
        return location.allocation;
    });
    if (!placed.is_mixed && only.value_or(nullptr) != nullptr) {
        placed.location = {Kind::device, *only};
    }
    return placed;
}

Placed place_bytes(const std::byte* address, Bytes size, Kind kind, Device* device)
{
    const memory::Location location = {kind, device};
    return {{const_cast<std::byte*>(address), size, location.is_on_device() ? &device_run : nullptr},
            location};
}

void copy(const Placed& to, const Placed& from, Bytes size)
{
    Tables tables;
    if (size == 0) {
        return;
    }
    if (to.is_mixed || from.is_mixed) {
        copy_run_by_run(to, from, size);
    } else if (!to.is_on_device() && !from.is_on_device()) {
        copy_on_cpu(to.buffer, to.offset, from.buffer, from.offset, size);
    } else if (Device* device = try_enqueue(Queue::blocking, to, from, size, tables)) {
        device->wait(Queue::blocking);
    } else {
        copy_through_bounce(to, from, size);
    }
}

PendingCopy::PendingCopy(Queue queue, const Placed& to, const Placed& from, Bytes size) : queue_(queue)
{
    device_ = try_enqueue(queue, to, from, size, tables_);
    if (device_ != nullptr) {
        mark_ = device_->mark(queue);
    } else {
        copy(to, from, size);
    }
}

void PendingCopy::wait() const
{
    if (!is_done()) {
        device_->wait(queue_);
    }
}

} // namespace moor::datatype
