#include "channel/bulk.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

namespace moor::channel {

bool BulkTransfers::try_start(const LinkOp& op, link::BulkTag tag, std::span<std::byte> memory)
{
    LinkOp* started = ops_.create(op);
    if (!try_post(*started, /*rail=*/0, tag, memory)) {
        ops_.destroy(started);
        return false;
    }
    count_in_flight(*op.peer, 1);
    return true;
}

bool BulkTransfers::try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* owner)
{
    LinkOp* op = ops_.create(LinkOp{&to, LinkOp::Type::zcopy_send, owner});
    if (!stream_.try_send_zcopy(to, kind, head, body, op)) {
        ops_.destroy(op);
        return false;
    }
    return true;
}

void BulkTransfers::complete(LinkOp& op, Bytes size)
{
    if (op.type != LinkOp::Type::zcopy_send) {
        count_in_flight(*op.peer, -1);
    }
    client_.on_bulk_done(op.owner, size);
    ops_.destroy(&op);
}

bool BulkTransfers::try_post(LinkOp& op, std::size_t rail, link::BulkTag tag, std::span<std::byte> memory)
{
    if (rails_.is_halted()) {
        return false;
    }
    const PeerId peer = op.peer->id;
    if (op.type == LinkOp::Type::bulk_receive) {
        return rails_.try_post(rail,
                               [&](link::Link& link) { return link.receive_bulk(peer, tag, memory, &op); });
    }
    if (!rails_.try_post(rail, [&](link::Link& link) { return link.send_bulk(peer, tag, memory, &op); })) {
        return false;
    }
    traffic_.network_packets++;
    traffic_.rail_bytes[rail] += memory.size();
    return true;
}

void BulkTransfers::count_in_flight(Peer& peer, int change)
{
    peer.bulk.in_flight_ += change;
    in_flight_ += change;
}

} // namespace moor::channel
