#include "channel/backlog.hpp"

#include "channel/peer.hpp"

namespace moor::channel {

// It does not walk the peers' queues, because the client's items may be gone by now.
Backlog::~Backlog()
{
    while (Copy* copy = copies_.pop_front()) {
        delete copy;
    }
}

Backlog::Copy& Backlog::new_copy(Kind kind, Packet packet)
{
    Copy& copy = *new Copy{{{}, true}, {}, kind, {packet.begin(), packet.end()}};
    copies_.push_back(copy);
    return copy;
}

void Backlog::destroy(Copy& copy)
{
    List<Copy, Copy>::remove(copy);
    delete &copy;
}

void Backlog::push(Peer& to, PendingSend& item)
{
    to.backlog.packets_.push_back(item);
    mark_pending(to);
}

void Backlog::push_data(Peer& to, PendingSend& item)
{
    to.backlog.data_.push_back(item);
    mark_pending(to);
}

void Backlog::push_copy(Peer& to, Kind kind, Packet packet)
{
    push(to, new_copy(kind, packet));
}

void Backlog::push_copy_front(Peer& to, Kind kind, Packet packet)
{
    to.backlog.packets_.push_front(new_copy(kind, packet));
    mark_pending(to);
}

void Backlog::mark_pending(Peer& peer)
{
    if (!is_pending(peer)) {
        pending_.push_back(peer);
    }
}

void Backlog::unmark_pending(Peer& peer)
{
    peer.unlink();
}

bool Backlog::is_pending(const Peer& peer)
{
    return peer.is_linked();
}

Peer* Backlog::first_pending() const
{
    return pending_.first();
}

Peer* Backlog::next_pending(const Peer& peer) const
{
    return pending_.after(peer);
}

} // namespace moor::channel
