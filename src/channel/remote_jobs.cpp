// Channel's calls for processes of other jobs. See inter_job_segments.hpp and disconnect.hpp.
#include "channel/channel.hpp"

#include <algorithm>

namespace moor::channel {

std::optional<std::pair<link::Address, link::Address>> Channel::repaired_addresses(PeerId id) const
{
    const Peer* peer = peers_.find(id);
    return peer != nullptr && peer->stream.generation() != 0 ? std::optional(peer->path().recovery.addresses)
                                                             : std::nullopt;
}

void Channel::add_inter_job_segment(std::unique_ptr<link::shm::Endpoint> endpoint,
                                    std::vector<PeerId> members)
{
    if (endpoint_.cells().is_enabled()) {
        endpoint->cells().enable();
    }
    segments_.add(std::move(endpoint), std::move(members));
}

bool Channel::poll_inter_job_segments()
{
    return segments_.poll([this](PeerId sender, Kind kind, Packet packet) {
        return client_.on_packet(peer(sender), kind, packet) == PollAction::proceed;
    });
}

void Channel::begin_disconnect(PeerId id, Disconnect type)
{
    if (Peer* peer = peers_.find(id); peer != nullptr && is_foreign(id) && peer->disconnect.begin()) {
        send(*peer, Kind::disconnect, as_packet(type));
    }
}

// We acknowledge unasked, because the peer's request for an ack could find this process gone.
void Channel::on_disconnect(Peer& from, Packet packet)
{
    stream_.schedule_ack(from);
    const Disconnect type = packet.empty() ? Disconnect::temporary : static_cast<Disconnect>(packet[0]);
    if (from.disconnect.on_disconnect(type)) {
        send(from, Kind::disconnect, as_packet(Disconnect::temporary));
    }
}

bool Channel::is_disconnecting(PeerId id) const
{
    const Peer* peer = peers_.find(id);
    return peer != nullptr && peer->disconnect.is_disconnecting();
}

bool Channel::are_disconnects_delivered() const
{
    return std::all_of(peers_.begin(), peers_.end(), [this](const Peer& peer) {
        return !is_foreign(peer.id) ||
               (peer.stream.are_packets_acked() && !peer.stream.is_ack_due() && peer.backlog.empty());
    });
}

bool Channel::may_have_exited(const Peer& peer) const
{
    return is_foreign(peer.id) && !peer.is_local() && !peer.disconnect.has_received();
}

void Channel::reconnect(PeerId id)
{
    if (Peer* peer = peers_.find(id); peer != nullptr && is_foreign(id)) {
        peer->disconnect.reopen();
    }
}

} // namespace moor::channel
