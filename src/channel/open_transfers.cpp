#include "channel/open_transfers.hpp"

#include "channel/bulk_sender.hpp"
#include "channel/peer.hpp"
#include "channel/rma.hpp"

namespace moor::channel {

OpenTransfers::PeerState& OpenTransfers::state_of(Peer& peer)
{
    if (peer.transfers.rails == 0 && peer.transfers.bytes == 0) {
        counted_.push_back(&peer);
    }
    return peer.transfers;
}

void OpenTransfers::count(bool with_packets)
{
    for (Peer* peer : counted_) {
        peer->transfers = {};
    }
    counted_.clear();

    const auto add = [this](const LinkOp& op) {
        PeerState& state = state_of(*op.peer);
        state.rails |= 1U << op.rail;
        state.bytes += op.size;
        state.has_rma |= op.is_rma();
        if (op.is_marked) {
            state.marked++;
            state.marked_rail = op.rail;
            state.has_marked_read |= op.type == LinkOp::Type::bulk_read;
        }
    };
    receiver_.for_each_posted(add);
    sender_.for_each_lingering(add);
    for (const LinkOp* op : rma_.in_flight()) {
        add(*op);
    }
    sender_.for_each_offer([this](Peer& peer, Bytes size, std::uint32_t rails) {
        PeerState& state = state_of(peer);
        state.rails |= rails;
        state.bytes += size;
    });
    if (with_packets) {
        stream_.for_each_zcopy([this](Peer& peer, std::size_t rail) { state_of(peer).rails |= 1U << rail; });
    }
}

void OpenTransfers::mark()
{
    const auto mark_if_due = [](LinkOp& op) { op.is_marked |= op.peer->transfers.marked == 0; };
    receiver_.for_each_posted(mark_if_due);
    sender_.for_each_lingering(mark_if_due);
    for (LinkOp* op : rma_.in_flight()) {
        mark_if_due(*op);
    }
}

void OpenTransfers::on_closed(std::size_t rail)
{
    rma_.on_closed(rail);
    stream_.on_closed(rail);
    sender_.on_closed(rail);
    receiver_.on_closed(rail);
    count(/*with_packets=*/true);
}

} // namespace moor::channel
