// The provider's own RMA: exporting memory to a peer, and reading or writing what a peer has exported.
//
// These operations are not ordered with packets, and are not replayed after failover.
#pragma once

#include "channel/bulk.hpp"

#include <optional>
#include <unordered_set>

namespace moor::channel {

// Lets one peer access exported memory, until the generation ends.
struct RemoteKey {
    link::RemoteAddress start;
    std::uint16_t generation = 0;
    bool is_valid = false;
};

class Rma {
public:
    Rma(std::optional<link::RmaSupport> min_support, Client& client, RailSet& rails, BulkTransfers& bulk,
        Traffic& traffic)
        : min_support_(min_support), client_(client), rails_(rails), bulk_(bulk), traffic_(traffic)
    {
    }

    bool is_usable(const Peer& peer) const;
    static bool is_current(const Peer& peer, const RemoteKey& key);

    // The caller chooses `name`, which identifies the export.
    RemoteKey export_memory(const Peer& to, const void* name, std::span<std::byte> memory);
    void revoke_memory(const void* name);

    // Needs a key that is valid and current. The completion goes to Client::on_bulk_done.
    bool try_start(Peer& peer, const link::RmaOp& request, void* owner);

    void complete(LinkOp& op, Bytes size);
    void abort_all(); // once the links are closed

    const std::unordered_set<LinkOp*>& in_flight() const { return in_flight_; }

private:
    link::Link* usable_link(const Peer& peer) const;

    std::optional<link::RmaSupport> min_support_;
    Client& client_;
    RailSet& rails_;
    BulkTransfers& bulk_;
    Traffic& traffic_;
    Pool<LinkOp> ops_;
    std::unordered_set<LinkOp*> in_flight_;
};

} // namespace moor::channel
