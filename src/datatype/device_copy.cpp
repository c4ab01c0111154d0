#include "datatype/device_copy.hpp"

#include "datatype/walk.hpp"

namespace moor::datatype {
namespace {

using memory::Device;
using memory::Kind;
using memory::Queue;
using Tables = std::array<Ref<const ShapeTable>, 2>;

constexpr Bytes page = 4 * KiB;

const std::byte* first_byte_of(const Buffer& buffer)
{
    return displace(buffer.address, buffer.is_plain() ? 0 : buffer.layout->description().first_byte);
}

// The standard lets a datatype span several allocations only if its displacements are addresses. Programs
// also use the differences of addresses, which show in a vast extent or in the two ends of an item.
bool may_span_allocations(const Buffer& buffer)
{
    constexpr Bytes vast = MiB * MiB / 4;
    if (buffer.is_contiguous()) {
        return false;
    }
    const Layout& layout = *buffer.layout;
    if (std::abs(reinterpret_cast<Bytes>(buffer.address)) < std::abs(layout.description().first_byte) ||
        layout.true_extent() > vast) {
        return true;
    }
    return layout.true_extent() - layout.size() >= page &&
           memory::allocation_id_at(displace(buffer.address, layout.true_lower_bound())) !=
               memory::allocation_id_at(displace(buffer.address, layout.true_upper_bound() - 1));
}

// Calls action(address) for the first run, and for each later one that may be in another allocation.
template <class Action>
void for_each_allocation(const Buffer& buffer, Bytes offset, Bytes size, Action action)
{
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

// False if the side needs a table, and there is no room for one.
bool try_get_table(const Placed& side, Device& device, Ref<const ShapeTable>& table)
{
    const Shape* shape = side.buffer.is_contiguous() ? nullptr : side.buffer.layout->description().shape;
    table = shape != nullptr ? ShapeTable::of(*shape, device) : nullptr;
    return shape == nullptr || table;
}

memory::Scattered describe(const Placed& side, const ShapeTable* table, Bytes& low_bits)
{
    memory::Scattered scattered = {.first_byte = first_byte_of(side.buffer), .offset = side.offset};
    if (!side.buffer.is_contiguous()) {
        scattered.item_size = side.buffer.layout->size();
        scattered.item_extent = side.buffer.layout->extent();
    }
    if (table != nullptr) {
        scattered.table = table->address();
        scattered.root = table->root();
        low_bits |= table->low_bits();
    }
    low_bits |= reinterpret_cast<Bytes>(scattered.first_byte) | scattered.offset | scattered.item_size |
                scattered.item_extent;
    return scattered;
}

// One copy for each run. At most one side is scattered.
void enqueue_without_kernel(Device& device, Queue queue, const Placed& to, const Placed& from, Bytes size)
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
    if (!device->has_kernels() || !try_get_table(to, *device, tables[0]) ||
        !try_get_table(from, *device, tables[1])) {
        if (!to.buffer.is_contiguous() && !from.buffer.is_contiguous()) {
            return nullptr;
        }
        enqueue_without_kernel(*device, queue, to, from, size);
        return device;
    }
    Bytes low_bits = size | memory::ScatteredCopy::max_word;
    const memory::Scattered destination = describe(to, tables[0].get(), low_bits);
    const memory::Scattered source = describe(from, tables[1].get(), low_bits);
    device->enqueue(queue, {destination, source, size, low_bits & -low_bits});
    return device;
}

void copy_mixed(const Placed& to, const Placed& from, Bytes size)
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

// A copy into or out of the bounce buffer, which a device queues, or else the CPU does at once.
class BounceCopy {
public:
    void start(const Placed& to, const Placed& from, Bytes size)
    {
        if (size > 0 && (device_ = try_enqueue(Queue::blocking, to, from, size, tables_)) == nullptr) {
            copy_on_cpu(to.buffer, to.offset, from.buffer, from.offset, size);
        }
    }

    void wait() const
    {
        if (device_ != nullptr) {
            device_->wait(Queue::blocking);
        }
    }

private:
    Device* device_ = nullptr;
    Tables tables_;
};

// One half of the bounce buffer fills while the other empties. A device's work is queued before the CPU's.
void copy_through_bounce(const Placed& to, const Placed& from, Bytes size)
{
    const std::span bounce = (to.is_on_device() ? to : from).location.device->bounce_buffer();
    const Bytes part = std::ssize(bounce) / 2;
    Placed empty_half = place_bytes(bounce.data(), part, Kind::pinned);
    Placed full_half = place_bytes(bounce.data() + part, part, Kind::pinned);

    for (Bytes filled = 0, emptied = 0; emptied < size; std::swap(empty_half, full_half)) {
        const Bytes more = std::min(part, size - filled);
        BounceCopy filling;
        BounceCopy emptying;
        if (from.is_on_device()) {
            filling.start(empty_half, from.after(filled), more);
        }
        emptying.start(to.after(emptied), full_half, filled - emptied);
        if (!from.is_on_device()) {
            filling.start(empty_half, from.after(filled), more);
        }
        filling.wait();
        emptying.wait();
        emptied = filled;
        filled += more;
    }
}

} // namespace

bool find_device_memory(const Buffer& buffer, Bytes offset, Bytes size)
{
    if (!may_span_allocations(buffer)) {
        return buffer.is_contiguous() || memory::is_in_device_memory(first_byte_of(buffer));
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
    if (!may_span_allocations(buffer)) {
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
        copy_mixed(to, from, size);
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
