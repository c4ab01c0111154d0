// The provider's own RMA: exporting memory to a peer, and reading, writing or atomically updating what a
// peer has exported.
//
// These operations are not ordered with packets, and are not replayed after a repair.
#pragma once

#include "channel/bulk.hpp"

#include <optional>
#include <unordered_set>
#include <vector>

namespace moor::channel {

class PeerTable;

// Lets one peer access exported memory, until the pair's generation ends.
struct RemoteKey {
    link::RemoteAddress start;
    std::uint32_t generation = 0;
    std::uint8_t rail = 0; // the only one on which it serves
    bool is_valid = false;
};

struct RmaOp : link::RmaOp {
    std::uint8_t rail = 0; // of its key
};

class Rma {
public:
    struct PeerState {
        std::uint32_t exported_rails = 0; // a bit for each open link to which the peer has had a key
        bool has_lost_writes = false;     // and the peer may not have been told
    };

    Rma(std::optional<link::RmaSupport> min_support, Client& client, PeerTable& peers, RailSet& rails,
        BulkTransfers& bulk, Traffic& traffic)
        : min_support_(min_support),
          client_(client),
          peers_(peers),
          rails_(rails),
          bulk_(bulk),
          traffic_(traffic)
    {
    }

    bool is_usable(const Peer& peer) const;
    static bool is_current(const Peer& peer, const RemoteKey& key);

    // The caller chooses `name`, which identifies the export.
    RemoteKey export_memory(Peer& to, const void* name, std::span<std::byte> memory);
    void revoke_memory(const void* name);

    // Needs a key that is valid and current. The completion goes to Client::on_bulk_done.
    bool try_start(Peer& peer, const RmaOp& request, void* owner);

    // Atomics take the first rail, to any process of the job, and only until `stop_atomics`. So all that
    // act on one process's memory are done by one NIC.
    bool has_atomic(link::AtomicKind kind) const;
    std::optional<link::RemoteAddress> export_for_atomics(const void* name, std::span<std::byte> memory);
    bool try_start(Peer& peer, const link::AtomicOp& request, void* owner);

    // For this process's first repair. Those under way still complete, or are aborted.
    void stop_atomics();

    // A watch completes like an aborted operation: at `stop_atomics`, or at `end_watch`.
    void watch_atomics(void* owner);
    void end_watch(void* owner);

    void complete(LinkOp& op, Bytes size);
    void abort(LinkOp& op);
    void on_closed(std::size_t rail);

    const std::unordered_set<LinkOp*>& in_flight() const { return in_flight_; }

private:
    link::Link* usable_link(const Peer& peer) const;
    link::Link* atomic_link() const;

    template <class Post>
    bool try_post(const LinkOp& request, Post post);

    std::optional<link::RmaSupport> min_support_;
    Client& client_;
    PeerTable& peers_;
    RailSet& rails_;
    BulkTransfers& bulk_;
    Traffic& traffic_;
    Pool<LinkOp> ops_;
    std::unordered_set<LinkOp*> in_flight_;
    std::vector<void*> watches_;
    bool has_stopped_atomics_ = false;
};

} // namespace moor::channel
