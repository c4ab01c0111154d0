#include "channel/bulk.hpp"

#include "channel/peer.hpp"

namespace moor::channel {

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
    client_.on_bulk_done(op.owner, size);
    ops_.destroy(&op);
}

void BulkTransfers::count_in_flight(Peer& peer, int change)
{
    peer.bulk.in_flight_ += change;
    in_flight_ += change;
}

} // namespace moor::channel
