// The channel to processes of other jobs: more shared memory, and partings across a network.
//
// Such a process shares no closing fence with this one, and may exit as soon as the two have parted. A
// parting is a farewell each way, which the channel answers by itself. Whoever has the other's farewell has
// all that came before it, and needs only to stay until its own has been acknowledged.
#include "channel/channel.hpp"

#include <algorithm>

namespace moor::channel {

// A peer keeps the first ring that it was given, so its packets stay in order. Every annex is read.
void Channel::add_inter_job_segment(std::unique_ptr<link::shm::Endpoint> port, std::vector<PeerId> peers)
{
    if (port_.cells().is_enabled()) {
        port->cells().enable();
    }
    for (int place = 0; place < std::ssize(peers); place++) {
        Peer*& known = table()[static_cast<std::uint32_t>(peers[place])];
        if (known == nullptr && is_foreign(peers[place])) {
            known = &peers_.emplace_back();
            known->id = peers[place];
            known->port = port.get();
            known->place = place;
            known->ring = port->writer_to(place);
            known->max_copied = known->max_packet = port->max_packet();
        }
    }
    release_unused_segments();
    annexes_.push_back({std::move(port), std::move(peers)});
}

// Messages may still point to a peer that has exited, and answers may be sent to it. They go to memory that
// nobody reads.
void Channel::release_unused_segments()
{
    const auto is_deserted = [this](const Annex& annex) {
        for (int place = 0; place < std::ssize(annex.peers); place++) {
            if (is_foreign(annex.peers[place]) && !annex.port->is_peer_finished(place)) {
                return false;
            }
        }
        return true;
    };
    for (Annex& annex : annexes_) {
        if (!is_deserted(annex)) {
            continue;
        }
        if (!sink_) {
            sink_ = std::make_unique<link::shm::Endpoint>(os::Mapping::anonymous(link::shm::segment_size(2)),
                                                          2, 0);
        }
        for (const PeerId id : annex.peers) {
            Peer* peer = table()[static_cast<std::uint32_t>(id)];
            if (peer != nullptr && peer->port == annex.port.get()) {
                peer->port = sink_.get();
                peer->place = 1;
                peer->ring = sink_->writer_to(peer->place);
            }
        }
        annex.port.reset();
    }
    std::erase_if(annexes_, [](const Annex& annex) { return annex.port == nullptr; });
}

void Channel::close_inter_job_segments()
{
    for (const Annex& annex : annexes_) {
        annex.port->close();
    }
}

bool Channel::poll_annexes()
{
    bool any = false;
    for (const Annex& annex : annexes_) {
        any |= annex.port->poll([&](int place, std::uint16_t kind, Packet packet) {
            return client_.on_packet(peer(annex.peers[place]), static_cast<Kind>(kind), packet);
        });
    }
    return any;
}

void Channel::reconnect(PeerId id)
{
    if (Peer* peer = table()[static_cast<std::uint32_t>(id)]; peer != nullptr && is_foreign(id)) {
        peer->parting.is_gone = false;
    }
}

void Channel::begin_disconnect(PeerId id, Disconnect farewell)
{
    Peer* peer = table()[static_cast<std::uint32_t>(id)];
    if (peer == nullptr || !is_foreign(id)) {
        return;
    }
    const Parting& parting = peer->parting;
    if (parting.has_told || (parting.has_heard && parting.unanswered == 0)) {
        peer->parting.unanswered++;
        send(*peer, Kind::farewell, std::as_bytes(std::span(&farewell, 1)));
    }
}

bool Channel::is_disconnecting(PeerId id) const
{
    const Peer* peer = table()[static_cast<std::uint32_t>(id)];
    return peer != nullptr && peer->parting.unanswered != 0;
}

bool Channel::are_disconnects_delivered() const
{
    return std::all_of(peers_.begin(), peers_.end(), [this](const Peer& peer) {
        return !is_foreign(peer.id) || (peer.conversation.delivered == peer.conversation.sent &&
                                        !peer.conversation.owes_receipt && peer.backlog.empty());
    });
}

// Two farewells that cross answer each other. The receipt is not asked for, since a request could find the
// peer gone.
void Channel::on_farewell(Peer& from, Packet packet)
{
    from.conversation.owes_receipt = true;
    attend(from);
    if (from.parting.unanswered != 0) {
        from.parting.unanswered--;
    } else {
        const Disconnect answer = Disconnect::temporary;
        send(from, Kind::farewell, std::as_bytes(std::span(&answer, 1)));
    }
    from.parting.has_heard = false;
    from.parting.is_gone = !packet.empty() && static_cast<Disconnect>(packet[0]) == Disconnect::permanent;
}

} // namespace moor::channel
