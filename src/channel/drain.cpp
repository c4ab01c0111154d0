// Channel's calls for finalizing: making sure that all that was sent within the job has been delivered.
//
// In MPI_Finalize every rank keeps polling until the closing fence, so `try_drain` is enough.
//
// A rank that finalizes its last session may exit with no fence. It stays in MPI_Session_finalize until all
// that it sent has been acknowledged. Its peers may be outside MPI by then, so they acknowledge unasked
// whenever they disconnect or finalize.
#include "channel/channel.hpp"

#include <algorithm>

namespace moor::channel {

bool Channel::try_drain()
{
    bool is_drained = !has_backlog() && !has_bulk_in_flight();
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id) && !peer.stream.are_packets_acked()) {
            is_drained = false;
            stream_.request_ack(peer);
        }
    }
    return is_drained;
}

void Channel::send_acks()
{
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id)) {
            stream_.flush_acks(peer);
        }
    }
}

// It sends probes. Unlike an `ack_request`, a probe is not sequenced, and so needs no ack of its own.
void Channel::request_acks()
{
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id) && !peer.stream.are_packets_acked()) {
            stream_.schedule_probe(peer);
        }
    }
}

bool Channel::is_all_acked() const
{
    const auto awaits_ack = [this](const Peer& peer) {
        return !is_foreign(peer.id) && !peer.stream.are_packets_acked();
    };
    return !has_backlog() && !has_bulk_in_flight() && std::none_of(peers_.begin(), peers_.end(), awaits_ack);
}

void Channel::forget_exited(const std::set<Rank>& ranks)
{
    for (Peer& peer : peers_) {
        if (!peer.is_local() && ranks.contains(static_cast<Rank>(peer.id))) {
            stream_.abandon(peer);
            peer.disconnect.close();
        }
    }
}

} // namespace moor::channel
