// Accesses by the network to a peer's memory. They are outside the sequence of packets, and are not kept.
#include "channel/failover.hpp"

namespace moor::channel {

link::Link* Channel::usable_link(const Peer& peer) const
{
    if (peer.is_local() || peer.conversation.is_held || (failover_ && failover_->is_halted())) {
        return nullptr;
    }
    return rails_[peer.conversation.route.rail].get();
}

bool Channel::can_rma(const Peer& peer) const
{
    const link::Link* link = usable_link(peer);
    return link != nullptr && least_reach_ && link->rma_support() >= *least_reach_;
}

RemoteKey Channel::export_memory(const Peer& to, const void* name, std::span<std::byte> memory)
{
    const auto start =
        can_rma(to) && !memory.empty() ? usable_link(to)->export_memory(name, memory) : std::nullopt;
    return {start.value_or(link::RemoteAddress()), to.conversation.epoch, start.has_value()};
}

void Channel::revoke_memory(const void* name)
{
    for (const auto& link : rails_) {
        if (link) {
            link->revoke_memory(name);
        }
    }
}

bool Channel::access(Peer& peer, const link::RmaOp& access, void* owner)
{
    if (usable_link(peer) == nullptr) {
        return false;
    }
    Piece* piece = pieces_.create(Piece{.peer = &peer, .owner = owner, .is_access = true});
    if (!is_accepted(peer.conversation.route.rail,
                     [&](link::Link& link) { return link.post_rma(peer.id, access, piece); })) {
        pieces_.destroy(piece);
        return false;
    }
    accesses_.insert(piece);
    count_bulk(peer, 1);
    traffic_.network_accesses++;
    traffic_.rail_bytes[peer.conversation.route.rail] +=
        access.direction == link::RmaOp::Direction::write ? access.memory.size() : 0;
    return true;
}

void Channel::end_access(Piece& piece, Bytes size)
{
    accesses_.erase(&piece);
    count_bulk(*piece.peer, -1);
    client_.on_bulk_done(piece.owner, size);
    pieces_.destroy(&piece);
}

// Once the links are closed.
void Channel::break_off_accesses()
{
    while (!accesses_.empty()) {
        end_access(**accesses_.begin(), 0);
    }
}

} // namespace moor::channel
