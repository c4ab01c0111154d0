// Operations in which a link uses the client's memory in place: bulk transfers and zero-copy sends.
#pragma once

#include "channel/callbacks.hpp"
#include "util/pool.hpp"

namespace moor::channel {

class RailSet;
class ReliableStream;
struct Traffic;

// The context that a link is given with an operation, and hands back at its completion.
struct LinkOp {
    enum class Type : std::uint8_t { bulk_send, bulk_receive, zcopy_send, rma };

    Peer* peer = nullptr;
    Type type = Type::bulk_send;
    void* owner = nullptr; // for Client::on_bulk_done; a stripe has none
};

class BulkTransfers {
public:
    class PeerState {
    public:
        bool has_in_flight() const { return in_flight_ != 0; }

    private:
        friend BulkTransfers;

        int in_flight_ = 0; // in either direction
    };

    BulkTransfers(Client& client, RailSet& rails, ReliableStream& stream, Traffic& traffic)
        : client_(client), rails_(rails), stream_(stream), traffic_(traffic)
    {
    }

    // A whole transfer on the first rail, for a peer without failover. The others use Striping.
    bool try_start(const LinkOp& op, link::BulkTag tag, std::span<std::byte> memory);

    bool try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* owner);

    // For an operation that one of those two has started.
    void complete(LinkOp& op, Bytes size);

    // For operations that the caller owns and counts itself.
    bool try_post(LinkOp& op, std::size_t rail, link::BulkTag tag, std::span<std::byte> memory);
    void count_in_flight(Peer& peer, int change);

    // RMA operations count, and zero-copy sends do not.
    bool has_in_flight() const { return in_flight_ != 0; }

private:
    Client& client_;
    RailSet& rails_;
    ReliableStream& stream_;
    Traffic& traffic_;
    Pool<LinkOp> ops_;
    long in_flight_ = 0;
};

} // namespace moor::channel
