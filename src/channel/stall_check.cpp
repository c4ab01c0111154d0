// Finding out whether what was sent has arrived, and if not, why.
//
// A busy peer and a dead path both leave probes unanswered, and only the agents can tell them apart. A peer
// that answers, and still lacks what went before the probe, has lost it: a connection was reset, and the
// provider made another without a word.
#include "channel/failover.hpp"
#include "link/fault.hpp"

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_doubt = 1s;
constexpr Duration later_doubts = 10s;

// Probes that go unanswered come at up to eight times these intervals.
constexpr Duration between_probes = 1s;
constexpr Duration between_greetings = 200ms;

// One would be proof on a link that keeps its order.
constexpr int answers_to_prove_loss = 4;

} // namespace

bool Channel::try_drain()
{
    bool is_settled = waiting_.empty() && bulk_in_flight_ == 0;
    for (Peer& peer : peers_) {
        Conversation& conversation = peer.conversation;
        if (is_foreign(peer.id) || conversation.delivered == conversation.sent) {
            continue;
        }
        is_settled = false;
        if (conversation.receipt_requested_at != conversation.sent &&
            try_send(peer, Kind::receipt_request, 0, [](std::byte*) {})) {
            conversation.receipt_requested_at = conversation.sent;
        }
    }
    return is_settled;
}

std::vector<PeerId> Channel::check_stalls(Instant now)
{
    if (failover_ && !failover_->is_halted()) {
        failover_->stripes().divide_refused();
    }
    std::vector<PeerId> doubted;
    for (Peer& peer : peers_) {
        if (failover_ && failover_->is_halted()) {
            break;
        }
        Conversation& conversation = peer.conversation;
        const PieceCounts& pieces = conversation.pieces;
        Stall& stall = conversation.stall;
        const bool has_parted = is_foreign(peer.id) && !peer.parting.has_told &&
                                peer.parting.unanswered == 0; // and may have exited
        const bool is_owed =
            (conversation.delivered != conversation.sent || precedes(pieces.landed, pieces.sent)) &&
            !has_parted;
        if (peer.is_local() || !(is_owed || conversation.bulks != 0 || waiting_.holds(peer))) {
            stall = {};
            continue;
        }
        const std::uint32_t progress = conversation.delivered + pieces.landed + pieces.received;
        if (stall.doubt_at == Instant{} || progress != stall.progress) {
            stall = {progress, now + first_doubt, now};
            continue;
        }
        if ((is_owed || conversation.is_held) && now >= stall.probe_at) {
            inquire(peer, is_owed, now);
        }
        if (now >= stall.doubt_at) {
            stall.doubt_at = now + later_doubts;
            doubted.push_back(peer.id);
        }
    }
    return doubted;
}

void Channel::inquire(Peer& to, bool is_owed, Instant now)
{
    Stall& stall = to.conversation.stall;
    const bool is_held = to.conversation.is_held;
    if (std::exchange(stall.was_answered, false) && is_owed && !is_held &&
        ++stall.fruitless == answers_to_prove_loss) {
        if (!to.conversation.is_kept) {
            throw link::Fault(
                fmt::format(
                    "data that it sent to rank {}{} has been lost, though that rank can be reached again\n"
                    "  likely cause: a firewall, or a fault in the network, has reset their connection\n"
                    "  try: allow the job a second network; it then keeps copies, and sends lost data again",
                    roster_.name_of(to.id).rank, is_foreign(to.id) ? " of another job" : ""),
                to.id);
        }
        failover_->mourn(to);
    }
    stall.probe_at = now + (is_held ? between_greetings : between_probes) * (1 << stall.unanswered);
    stall.unanswered = std::min(stall.unanswered + 1, 3);
    probe(to);
}

void Channel::probe(Peer& to)
{
    to.conversation.owes_probe = true;
    attend(to);
}

} // namespace moor::channel
