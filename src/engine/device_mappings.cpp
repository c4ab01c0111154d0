#include "engine/device_mappings.hpp"

namespace moor::engine {

// Another job may end at any time, and could then never say that its memory is free.
std::optional<protocol::SharedBuffer> DeviceMappings::share(Peer& with, const datatype::Placed& data,
                                                            Bytes size)
{
    const memory::Location& location = data.location;
    const std::byte* const address = data.buffer.address + data.offset;
    if (!with.is_local() || channel_.is_foreign(with.id) || !data.buffer.is_contiguous() ||
        !location.is_shareable || !location.holds(address, size)) {
        return std::nullopt;
    }
    const std::byte* const start = location.allocation.data();
    if (with.id == self_) {
        return protocol::SharedBuffer{{}, location.allocation_id, reinterpret_cast<Bytes>(address), size};
    }

    if (!shared_.contains(location.allocation_id)) {
        look_for_freed(); // a driver may refuse the new handle while the old one at its address is open
        shared_.emplace(location.allocation_id, Shared{start, location.device->share(start)});
    }
    Shared& shared = shared_.at(location.allocation_id);
    if (!shared.handle) {
        return std::nullopt;
    }
    shared.holders.insert(&with);
    return protocol::SharedBuffer{*shared.handle, location.allocation_id, address - start, size};
}

std::optional<DeviceMappings::Opened> DeviceMappings::open(Peer& from, const protocol::SharedBuffer& shared,
                                                           Bytes size, memory::Device& device)
{
    if (!from.is_local() || shared.offset < 0 || shared.size < size) {
        fail("a peer shared device memory that does not hold its message");
    }
    if (from.id == self_) {
        return Opened{
            datatype::place(datatype::bytes_at(datatype::displace(nullptr, shared.offset), size), 0, size),
            {}};
    }
    const auto [entry, is_new] = mapped_[{from.id, shared.allocation_id}].try_emplace(&device);
    if (std::byte* start = is_new ? device.open(shared.handle) : nullptr) {
        entry->second = make_ref<Mapping>(device, start);
    }
    if (!entry->second) {
        return std::nullopt;
    }
    return Opened{
        datatype::place_bytes(entry->second->start() + shared.offset, size, memory::Kind::device, &device),
        entry->second};
}

// A look asks the driver about every shared allocation, so it gets a small share of the time.
void DeviceMappings::look_for_freed()
{
    constexpr int time_share = 100;
    const Instant began = Clock::now();
    if (began < next_look_) {
        return;
    }
    std::erase_if(shared_, [this](const auto& entry) {
        const protocol::Forget forget = {entry.first};
        if (memory::locate(entry.second.start).allocation_id == forget.allocation_id) {
            return false;
        }
        for (Peer* holder : entry.second.holders) {
            if (!channel_.may_have_exited(*holder)) {
                channel_.send(*holder, protocol::forget, channel::as_packet(forget));
            }
        }
        return true;
    });
    next_look_ = began + (Clock::now() - began) * time_share;
}

void DeviceMappings::on_forget(Peer& from, const protocol::Forget& forget)
{
    mapped_.erase({from.id, forget.allocation_id});
}

} // namespace moor::engine
