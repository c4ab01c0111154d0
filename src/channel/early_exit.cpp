// The channel of a rank that may exit without the closing fence, and of the ranks that outlive it.
//
// Such a rank stays in its last MPI_Session_finalize until all that it sent has been acknowledged. Its peers
// may be outside MPI by then, so they acknowledge unasked when they disconnect or finalize.
#include "channel/channel.hpp"
#include "channel/failover.hpp"

#include <algorithm>
#include <set>

namespace moor::channel {
namespace {

bool awaits_receipt(const Conversation& conversation)
{
    return conversation.delivered != conversation.sent ||
           precedes(conversation.pieces.landed, conversation.pieces.sent);
}

void settle_pieces(PieceCounts& pieces)
{
    pieces.landed = pieces.sent;
    pieces.reported = pieces.received;
}

} // namespace

// Only an answer carries the count of bulk transfers too.
void Channel::send_acks()
{
    for (Peer& peer : peers_) {
        Conversation& conversation = peer.conversation;
        PieceCounts& pieces = conversation.pieces;
        if (!is_foreign(peer.id) &&
            (conversation.reported != conversation.received || pieces.reported != pieces.received)) {
            pieces.reported = pieces.received;
            conversation.owes_answer = true;
            attend(peer);
        }
    }
}

// A probe is outside the sequence, so it needs no receipt of its own.
void Channel::request_acks()
{
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id) && awaits_receipt(peer.conversation)) {
            probe(peer);
        }
    }
}

bool Channel::is_all_acked() const
{
    return waiting_.empty() && bulk_in_flight_ == 0 && std::ranges::none_of(peers_, [this](const Peer& peer) {
               return !is_foreign(peer.id) && awaits_receipt(peer.conversation);
           });
}

void Channel::on_fence_passed()
{
    for (Peer& peer : peers_) {
        if (!is_foreign(peer.id)) {
            settle_pieces(peer.conversation.pieces);
        }
    }
}

void Channel::forget_exited(const std::set<Rank>& ranks)
{
    for (Peer& peer : peers_) {
        if (peer.is_local() || !ranks.contains(static_cast<Rank>(peer.id))) {
            continue;
        }
        Conversation& conversation = peer.conversation;
        conversation.delivered = conversation.sent;
        conversation.reported = conversation.received;
        settle_pieces(conversation.pieces);
        conversation.owes_receipt = conversation.owes_answer = conversation.owes_probe = false;
        conversation.is_held = false;
        peer.parting.is_gone = true;
        if (conversation.is_kept) {
            failover_->hear(peer, Kind::answer); // which frees the copies
        }
    }
}

} // namespace moor::channel
