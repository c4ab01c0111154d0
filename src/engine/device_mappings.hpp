// The device allocations that this process has shared with its local peers, and theirs that it has mapped.
//
// Opening a handle is slow, so mappings are kept. They go by the allocation's id, which is new when an
// address is used again. A mapping keeps freed memory from returning to the device, so the owner looks for
// allocations that have gone, and tells the peers to `forget` them. A peer closes them once its device is
// idle.
#pragma once

#include "channel/channel.hpp"
#include "datatype/device_copy.hpp"
#include "engine/peer.hpp"

#include <map>
#include <set>

namespace moor::engine {

class DeviceMappings {
public:
    DeviceMappings(PeerId self, channel::Channel& channel) : self_(self), channel_(channel) {}

    // Another job may end at any time, and could then never say that its memory is free.
    bool can_share_with(const Peer& peer) const { return peer.is_local() && !channel_.is_foreign(peer.id); }

    // Nothing unless the data is contiguous, and in memory that this peer could map.
    std::optional<protocol::SharedBuffer> share(Peer& with, const datatype::Placed& data, Bytes size);

    // Nothing if the driver refuses. The mapping lasts until the owner frees the memory.
    std::optional<datatype::Placed> open(Peer& from, const protocol::SharedBuffer& shared, Bytes size,
                                         memory::Device& device);

    void on_forget(Peer& from, const protocol::Forget& freed);

    // Looks for freed allocations, and closes forgotten mappings, each if it is due.
    void tidy();
    bool needs_tidying() const { return !shared_.empty() || !forgotten_.empty(); }

    // For when no transfer is under way.
    void close_all();

private:
    struct Shared {
        const std::byte* start;
        std::optional<memory::ShareHandle> handle;
        std::set<Peer*> holders = {};
    };

    struct Mapped {
        protocol::Allocation allocation;
        std::map<memory::Device*, std::optional<memory::Mapping>> by_device = {}; // nothing records a refusal
    };

    using MappedTable = std::map<std::pair<PeerId, std::uint64_t>, Mapped>; // by owner and its address

    MappedTable::iterator find_or_replace(PeerId owner, const protocol::Allocation& allocation);
    MappedTable::iterator forget(MappedTable::iterator mapped);
    void look_for_freed();
    void close_forgotten();

    PeerId self_;
    channel::Channel& channel_;

    std::map<std::uint64_t, Shared> shared_; // by allocation id
    Instant next_look_ = {};

    MappedTable mapped_;
    std::map<memory::Device*, std::vector<memory::Mapping>> forgotten_;
    Instant next_closing_ = {};
};

} // namespace moor::engine
