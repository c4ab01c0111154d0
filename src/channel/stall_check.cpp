#include "channel/stall_check.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "link/fault.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_report_delay = 1s;
constexpr Duration report_interval = 10s;

// The peer's acks may take another rail than our probes, so delivered probes do not prove everything.
constexpr Duration max_report_delay = 60s;

// Each unanswered probe doubles the interval, up to `max_doublings` times.
constexpr Duration probe_interval = 1s;
constexpr Duration handshake_interval = 200ms;
constexpr int max_doublings = 3;

// On a link that keeps packets in order, one would be proof.
constexpr int replies_to_prove_loss = 4;

} // namespace

std::vector<PeerId> StallCheck::run(Instant now)
{
    const Instant last_run = std::exchange(last_run_, now);
    stream_.plan_prompt_acks(last_run != Instant{} && now - last_run >= first_report_delay);
    std::vector<PeerId> suspects;
    for (Peer& peer : peers_) {
        if (rails_.is_halted()) {
            break;
        }
        if (is_path_suspect(peer, now)) {
            suspects.push_back(peer.id);
        }
    }
    return suspects;
}

bool StallCheck::is_path_suspect(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    const bool owes_no_reply = peers_.is_foreign(peer) && !peer.disconnect.expects_reply();
    const bool awaits_ack = peer.stream.awaits_ack() && !owes_no_reply;
    if (peer.is_local() || !(awaits_ack || peer.bulk.has_in_flight() || Backlog::is_pending(peer))) {
        reset(peer);
        return false;
    }
    const std::uint32_t progress = peer.stream.progress() + peer.bulk_receives.stripes_done();
    if (!state.is_watched() || progress != state.progress_) {
        reset(peer);
        state.progress_ = progress;
        state.report_at_ = now + first_report_delay;
        state.since_ = state.probe_at_ = now;
        return false;
    }
    if (state.is_probe_delivered_ && now < state.since_ + max_report_delay) {
        state.report_at_ = now + first_report_delay;
    }
    if ((awaits_ack || !peer.stream.is_open()) && now >= state.probe_at_) {
        probe(peer, awaits_ack, now);
    }
    if (now < state.report_at_) {
        return false;
    }
    state.report_at_ = now + report_interval;
    return true;
}

void StallCheck::probe(Peer& to, bool awaits_ack, Instant now)
{
    PeerState& state = to.stall;
    const bool is_open = to.stream.is_open();
    if (std::exchange(state.has_reply_, false) && awaits_ack && is_open &&
        ++state.replies_without_ack_ == replies_to_prove_loss) {
        report_loss(to);
    }
    state.probe_at_ = now + (is_open ? probe_interval : handshake_interval) * (1 << state.unanswered_probes_);
    state.unanswered_probes_ = std::min(state.unanswered_probes_ + 1, max_doublings);
    state.is_probe_delivered_ = false;
    stream_.schedule_probe(to);
}

void StallCheck::report_loss(const Peer& to)
{
    if (!to.stream.is_replayable()) {
        throw link::Fault(
            fmt::format(
                "data that it sent to rank {}{} has been lost, though that rank can be reached again\n"
                "  likely cause: a firewall, or a fault in the network, has reset their connection\n"
                "  try: allow the job a second network; it then keeps copies, and sends lost data again",
                peers_.jobs().name_of(to.id).rank, peers_.is_foreign(to) ? " of another job" : ""),
            to.id);
    }
    rails_.report_loss(to.stream.route().rail, to.id);
}

void StallCheck::on_probe_reply(Peer& from)
{
    from.stall.unanswered_probes_ = 0;
    from.stall.has_reply_ = true;
}

void StallCheck::on_probe_delivered(Peer& to)
{
    to.stall.is_probe_delivered_ = true;
}

void StallCheck::reset(Peer& peer)
{
    peer.stall = {};
}

} // namespace moor::channel
