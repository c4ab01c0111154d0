// The device allocations that this process has shared with its local peers, and theirs that it has mapped.
//
// Opening a handle takes hundreds of microseconds, so mappings are kept. They go by the allocation's id,
// which is new when an address is used again. A mapping keeps freed memory from returning to the device, so
// the owner looks for allocations that have gone, and tells the peers to `forget` them.
#pragma once

#include "channel/channel.hpp"
#include "datatype/device_copy.hpp"
#include "engine/peer.hpp"

#include <map>
#include <set>

namespace moor::engine {

class DeviceMappings {
public:
    // A peer's allocation, which is closed when no transfer and no cache refers to it.
    class Mapping : public RefCounted {
    public:
        Mapping(memory::Device& device, std::byte* start) : device_(device), start_(start) {}
        ~Mapping() override { device_.close(start_); }

        std::byte* start() const { return start_; }

    private:
        memory::Device& device_;
        std::byte* start_;
    };

    struct Opened {
        datatype::Placed data;
        Ref<Mapping> mapping; // null for this process's own memory
    };

    DeviceMappings(PeerId self, channel::Channel& channel) : self_(self), channel_(channel) {}

    // Nothing unless the data is contiguous, and in memory that this peer could map.
    std::optional<protocol::SharedBuffer> share(Peer& with, const datatype::Placed& data, Bytes size);

    // Nothing if the driver refuses.
    std::optional<Opened> open(Peer& from, const protocol::SharedBuffer& shared, Bytes size,
                               memory::Device& device);

    bool has_shared() const { return !shared_.empty(); }
    void look_for_freed();
    void on_forget(Peer& from, const protocol::Forget& forget);

private:
    struct Shared {
        const std::byte* start;
        std::optional<memory::ShareHandle> handle;
        std::set<Peer*> holders = {};
    };

    PeerId self_;
    channel::Channel& channel_;
    std::map<std::uint64_t, Shared> shared_; // by allocation id
    Instant next_look_ = {};

    // By owner and allocation id, and then for each device. A null mapping records a refusal.
    std::map<std::pair<PeerId, std::uint64_t>, std::map<memory::Device*, Ref<Mapping>>> mapped_;
};

} // namespace moor::engine
