// The provider's own RMA: exporting memory to a peer, and reading, writing or atomically updating what a
// peer has exported.
//
// These operations are not ordered with packets, and are not replayed after failover.
#pragma once

#include "channel/bulk.hpp"

#include <optional>
#include <unordered_set>
#include <vector>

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

    // Atomics take the first rail, to any process of the job, and only in the first generation. So all that
    // act on one process's memory are done by one NIC.
    bool has_atomic(link::AtomicKind kind) const;
    std::optional<link::RemoteAddress> export_for_atomics(const void* name, std::span<std::byte> memory);
    bool try_start(Peer& peer, const link::AtomicOp& request, void* owner);
    bool can_fail_over() const;

    // A watch completes like an aborted operation: when the first generation's links have been closed, or at
    // `end_watch`.
    void watch_atomics(void* owner);
    void end_watch(void* owner);

    void complete(LinkOp& op, Bytes size);
    void abort_all(); // once the links are closed

    const std::unordered_set<LinkOp*>& in_flight() const { return in_flight_; }

private:
    link::Link* usable_link(const Peer& peer) const;
    link::Link* atomic_link() const;

    template <class Post>
    bool try_post(Peer& peer, std::size_t rail, void* owner, Post post);

    std::optional<link::RmaSupport> min_support_;
    Client& client_;
    RailSet& rails_;
    BulkTransfers& bulk_;
    Traffic& traffic_;
    Pool<LinkOp> ops_;
    std::unordered_set<LinkOp*> in_flight_;
    std::vector<void*> watches_;
};

} // namespace moor::channel
