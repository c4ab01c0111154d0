#include "engine/device_mappings.hpp"

namespace moor::engine {
namespace {

// Each kind of tidying takes at most one part in this many of a rank's time.
constexpr int tidying_share = 100;

} // namespace

std::optional<protocol::SharedBuffer> DeviceMappings::share(Peer& with, const datatype::Placed& data,
                                                            Bytes size)
{
    const memory::Location& location = data.location;
    const std::byte* const address = data.buffer.address + data.offset;
    if (!can_share_with(with) || !data.buffer.is_contiguous() || !location.is_shareable ||
        !location.holds(address, size)) {
        return std::nullopt;
    }
    const std::byte* const start = location.allocation.data();
    protocol::SharedBuffer buffer = {
        {},
        {location.allocation_id, reinterpret_cast<std::uint64_t>(start), location.allocation.size()},
        address - start};
    if (with.id == self_) {
        return buffer;
    }

    if (!shared_.contains(location.allocation_id)) {
        shared_.emplace(location.allocation_id, Shared{start, location.device->share(start)});
    }
    Shared& shared = shared_.at(location.allocation_id);
    if (!shared.handle) {
        return std::nullopt;
    }
    shared.holders.insert(&with);
    buffer.handle = *shared.handle;
    return buffer;
}

std::optional<datatype::Placed> DeviceMappings::open(Peer& from, const protocol::SharedBuffer& shared,
                                                     Bytes size, memory::Device& device)
{
    if (!can_share_with(from) || shared.offset < 0 ||
        shared.offset > static_cast<Bytes>(shared.allocation.size) - size) {
        fail("a peer shared device memory that does not hold its message");
    }
    if (from.id == self_) {
        const auto* const start = reinterpret_cast<const std::byte*>(shared.allocation.start);
        return datatype::place(datatype::bytes_at(start + shared.offset, size), 0, size);
    }

    auto& by_device = find_or_replace(from.id, shared.allocation)->second.by_device;
    if (!by_device.contains(&device)) {
        // The driver may refuse a handle while that of a freed allocation at its address is open.
        std::optional<memory::Mapping> mapping = device.open(shared.handle);
        if (!mapping && forgotten_.contains(&device)) {
            close_forgotten();
            mapping = device.open(shared.handle);
        }
        if (!mapping && forgotten_.contains(&device)) {
            return std::nullopt;
        }
        by_device.emplace(&device, mapping);
    }
    const std::optional<memory::Mapping>& mapping = by_device.at(&device);
    if (!mapping) {
        return std::nullopt;
    }
    return datatype::place_bytes(mapping->start + shared.offset, size, memory::Kind::device, &device);
}

// Any other allocation that overlaps this one has been freed, whether or not its owner has said so yet.
DeviceMappings::MappedTable::iterator DeviceMappings::find_or_replace(PeerId owner,
                                                                      const protocol::Allocation& allocation)
{
    for (auto next = mapped_.lower_bound({owner, allocation.start + allocation.size});
         next != mapped_.begin();) {
        const auto last = std::prev(next);
        const protocol::Allocation& known = last->second.allocation;
        if (last->first.first != owner || known.start + known.size <= allocation.start) {
            break;
        }
        if (known.id == allocation.id) {
            return last;
        }
        next = forget(last);
    }
    return mapped_.emplace(std::pair(owner, allocation.start), Mapped{allocation}).first;
}

DeviceMappings::MappedTable::iterator DeviceMappings::forget(MappedTable::iterator mapped)
{
    for (const auto& [device, mapping] : mapped->second.by_device) {
        if (mapping) {
            forgotten_[device].push_back(*mapping);
        }
    }
    return mapped_.erase(mapped);
}

void DeviceMappings::on_forget(Peer& from, const protocol::Forget& freed)
{
    const auto mapped = mapped_.find({from.id, freed.start});
    if (mapped != mapped_.end() && mapped->second.allocation.id == freed.allocation_id) {
        forget(mapped);
    }
}

void DeviceMappings::tidy()
{
    const Instant began = Clock::now();
    if (began >= next_look_) {
        look_for_freed();
        next_look_ = began + (Clock::now() - began) * tidying_share;
    }
    if (!forgotten_.empty()) {
        close_forgotten();
    }
}

void DeviceMappings::look_for_freed()
{
    std::erase_if(shared_, [this](const auto& entry) {
        const protocol::Forget freed = {entry.first, reinterpret_cast<std::uint64_t>(entry.second.start)};
        if (memory::allocation_id_at(entry.second.start) == freed.allocation_id) {
            return false;
        }
        for (Peer* holder : entry.second.holders) {
            if (!channel_.may_have_exited(*holder)) {
                channel_.send(*holder, protocol::forget, channel::as_packet(freed));
            }
        }
        return true;
    });
}

// Only an attempt that finds a device busy is wasted, so only that delays the next.
void DeviceMappings::close_forgotten()
{
    const Instant began = Clock::now();
    if (began >= next_closing_) {
        std::erase_if(forgotten_, [](const auto& entry) { return entry.first->try_close(entry.second); });
        next_closing_ = forgotten_.empty() ? began : began + (Clock::now() - began) * tidying_share;
    }
}

void DeviceMappings::close_all()
{
    for (auto mapped = mapped_.begin(); mapped != mapped_.end();) {
        mapped = forget(mapped);
    }
    next_closing_ = {};
    close_forgotten();
}

} // namespace moor::engine
