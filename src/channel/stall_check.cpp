#include "channel/stall_check.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

// A little less than a tick.
constexpr Duration grace = 90ms;

constexpr Duration handshake_interval = 10ms;
constexpr Duration gap_interval = 15ms;
constexpr Duration healthy_interval = 1s;
constexpr Duration max_probe_interval = 8s;

// After an all-to-all, every peer may owe an ack. This bounds the work of asking for them.
constexpr int first_probes_per_tick = 256;

constexpr Duration first_report_delay = 1s;
constexpr Duration report_interval = 10s;

// A process that has disconnected may have exited, and a link would then refuse probes to it for ever.
constexpr Duration disconnected_patience = 5s;

// Making a connection takes a few polls at each end, and on an overloaded node those are far apart.
constexpr int answers_to_prove_silence = 10;

// What each kind of link may take when nothing is wrong. On RDMA, the NIC itself retries for seconds, a new
// connection disturbs other peers, and thousands of ranks may be making their first ones at once.
struct Patience {
    Duration gap; // between a probe and a packet that it has overtaken
    Duration silence;
    Duration first_connection;
    std::uint64_t noise; // fewer bytes than this may be no more than probes and heartbeats
    Bytes sharing;       // the counted bytes may belong to this many times as much other traffic
};
constexpr Patience tcp_patience = {30ms, 1500ms, 4s, 8 * KiB, 4};
constexpr Patience rdma_patience = {1s, 3s, 10s, 256 * KiB, 256};

// Packets may be queued ahead of a transfer.
constexpr Bytes queued_packets = 16 * MiB;

// For a NIC that has no counters, in bytes a second.
constexpr double least_expected_rate = 100e6;

const Patience& patience_of(const link::Link& link)
{
    return link.has_tcp_connections() ? tcp_patience : rdma_patience;
}

} // namespace

void StallCheck::begin_tick()
{
    first_probes_left_ = first_probes_per_tick;
}

void StallCheck::restart(Peer& peer)
{
    PeerState fresh;
    fresh.progress_ = peer.stall.progress_;
    fresh.acked_ = peer.stall.acked_;
    fresh.replies_ = peer.stream.replies();
    fresh.answered_at_ = peer.stall.answered_at_;
    fresh.report_at_ = peer.stall.report_at_;
    peer.stall = fresh;
}

std::optional<PathFault> StallCheck::check(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    if (!peer.is_waiting()) {
        if (state.is_watched() || state.report_at_ != Instant{}) {
            restart(peer);
            state.progress_++;
            state.report_at_ = {};
        }
        return std::nullopt;
    }
    watch_transfers(peer, now);
    const std::uint8_t packet_rail = peer.stream.route().rail;
    if (peer.is_local()) { // it has atomics under way
        const bool is_stuck =
            state.marked_transfers_ != 0 && now - state.transfers_since_ > rdma_patience.silence;
        return is_stuck ? std::optional(PathFault{PathFault::Cause::silent, 0}) : std::nullopt;
    }
    if (has_lost_packets(peer, now)) {
        return PathFault{PathFault::Cause::lost, packet_rail};
    }

    const bool is_unanswered = state.unanswered_since_ != Instant{} && now - state.unanswered_since_ >= grace;
    if (!is_unanswered && (state.marked_transfers_ == 0 || now - state.transfers_since_ < grace)) {
        state.stalled_since_ = {};
        return std::nullopt;
    }
    if (peers_.is_foreign(peer) && peer.disconnect.is_idle() && peer.backlog.empty()) {
        if (is_unanswered &&
            now - std::max(state.unanswered_since_, state.answered_at_) >= disconnected_patience) {
            stream_.drop_control(peer);
            return std::nullopt;
        }
    } else {
        report_if_due(peer, now);
    }
    const std::uint8_t rail = is_unanswered ? packet_rail : peer.transfers.marked_rail;
    return is_silent(peer, rail, now) ? std::optional(PathFault{PathFault::Cause::silent, rail})
                                      : std::nullopt;
}

void StallCheck::watch_transfers(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    const int before = std::exchange(state.marked_transfers_, peer.transfers.marked);
    if (before != state.marked_transfers_) {
        state.transfers_since_ = now;
    }
    if (before > state.marked_transfers_ && !peer.stream.is_suspended()) {
        state.progress_++;
        state.stalled_since_ = state.report_at_ = {};
    }
}

bool StallCheck::has_lost_packets(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    const ReliableStream::PeerState& stream = peer.stream;
    const bool has_reply = std::exchange(state.replies_, stream.replies()) != stream.replies();
    const bool has_ack = std::exchange(state.acked_, stream.acked()) != stream.acked();
    if (has_ack || !state.is_watched()) {
        state.progress_ += has_ack ? 1 : 0;
        state.report_at_ = has_ack && state.marked_transfers_ == 0 ? Instant{} : state.report_at_;
        state.unanswered_since_ = state.overtaken_at_ = {};
        state.probe_at_ = now + (stream.is_handshaking() ? Duration::zero() : grace);
    } else if (has_reply && stream.has_gap() && !stream.is_suspended()) {
        state.unanswered_since_ = {};
        state.overtaken_at_ = state.overtaken_at_ != Instant{} ? state.overtaken_at_ : now;
        const Duration limit =
            stream.is_open() ? patience_of(*rails_[stream.route().rail]).gap : rdma_patience.silence;
        if (rails_.routes() != nullptr && now - state.overtaken_at_ >= limit) {
            return true;
        }
        state.probe_at_ = now + std::max(gap_interval, (now - state.overtaken_at_) / 4);
    } else if (has_reply) {
        state.unanswered_since_ = state.overtaken_at_ = {};
        state.probe_at_ = now + (stream.are_packets_acked() ? healthy_interval : grace);
    }
    if (now >= state.probe_at_ && (state.unanswered_since_ != Instant{} || first_probes_left_-- > 0)) {
        probe(peer, now);
    }
    return false;
}

void StallCheck::probe(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    if (state.unanswered_since_ == Instant{}) {
        state.unanswered_since_ = now;
    }
    const Duration least = peer.stream.is_handshaking() ? handshake_interval : healthy_interval;
    state.probe_at_ = now + std::clamp(now - state.unanswered_since_, least, max_probe_interval);
    stream_.schedule_probe(peer);
}

void StallCheck::report_if_due(Peer& peer, Instant now)
{
    PeerState& state = peer.stall;
    if (state.report_at_ == Instant{}) {
        state.report_at_ = now + first_report_delay;
    } else if (now >= state.report_at_) {
        state.report_at_ = now + report_interval;
        client_.on_stalled(peer);
    }
}

bool StallCheck::is_silent(Peer& peer, std::size_t rail, Instant now)
{
    PeerState& state = peer.stall;
    const bool is_new = !state.is_stalled();
    if (is_new) {
        state.stalled_since_ = now;
        state.answers_ = 0;
        state.bytes_at_stall_ = state.bytes_ = 0;
    }
    if (rails_.routes() == nullptr) {
        return false;
    }
    const Signaller::PeerState& signals = peer.path().signals;
    const bool has_answer =
        std::exchange(state.last_answer_, signals.answers()) != signals.answers() && !is_new;
    state.answered_at_ = has_answer ? now : state.answered_at_;
    signaller_.ask(peer, now);
    const RepairState& theirs = signals.heard().repair;
    if (!has_answer || peer.stream.is_suspended() || theirs.generation != peer.stream.generation() ||
        theirs.step != RepairState::Step::committed) {
        return false;
    }
    if (state.unanswered_since_ != Instant{}) {
        probe(peer, now); // the last may have gone with a connection that was reset
    }
    if (have_bytes_moved(peer, rail) || state.answers_ == 0) {
        state.first_answer_at_ = now;
        state.answers_ = 0;
    }
    return ++state.answers_ >= answers_to_prove_silence &&
           now - state.first_answer_at_ >= patience(peer, rail);
}

// A link reports nothing until a transfer has ended, and probes wait behind it. So this looks at the kernel's
// counts for the connection, or else for the NIC port. They stop counting once they are far more than the
// pair's transfers could explain.
bool StallCheck::have_bytes_moved(Peer& peer, std::size_t rail)
{
    PeerState& state = peer.stall;
    link::Link& link = *rails_[rail];
    std::uint64_t bytes = 0;
    if (!link.has_tcp_connections()) {
        bytes = peer.transfers.bytes != 0 ? rails_.routes()->port_bytes(rail) : 0;
    } else if (const auto counts = link.connection_counts(peer.id, peer.path().traffic_on(rail).connection)) {
        bytes = counts->bytes_acked + counts->bytes_received;
    }
    if (state.bytes_ == 0 || bytes < state.bytes_) {
        state.bytes_at_stall_ = state.bytes_ = bytes;
    }
    const Patience& limits = patience_of(link);
    if (bytes - state.bytes_ < limits.noise) {
        return false;
    }
    state.bytes_ = bytes;
    return Bytes(bytes - state.bytes_at_stall_) < limits.sharing * (peer.transfers.bytes + queued_packets);
}

Duration StallCheck::patience(const Peer& peer, std::size_t rail) const
{
    const Patience& limits = patience_of(*rails_[rail]);
    if (peer.stream.generation() == 0 && !peer.stream.has_worked()) {
        return limits.first_connection;
    }
    if (rails_[rail]->has_tcp_connections() || peer.stall.bytes_ != 0) {
        return limits.silence;
    }
    const std::chrono::duration<double> transfer_time(double(peer.transfers.bytes) / least_expected_rate);
    return limits.silence + std::chrono::duration_cast<Duration>(transfer_time);
}

} // namespace moor::channel
