#include "channel/reliable_stream.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

// An interval that a sender has shortened doubles again after this many acks.
constexpr std::uint32_t acks_per_doubling = 64;

// A busy peer sends at least one packet in this many.
constexpr std::uint32_t busy_share = 32;

} // namespace

ReliableStream::ReliableStream(Rank rank, Bytes replay_limit, Client& client, PeerTable& peers,
                               RailSet& rails, Backlog& backlog, Traffic& traffic)
    : token_(peers.jobs().own_job().token),
      rank_(rank),
      client_(client),
      peers_(peers),
      rails_(rails),
      backlog_(backlog),
      traffic_(traffic),
      replay_(replay_limit)
{
}

// When two processes connect to each other at once, libfabric's TCP provider may take the second request for
// a restart of the peer, and close the connection with data in it. It does so only once a former peer has
// exited. So among several jobs, packets wait until a probe has been there and back.
void ReliableStream::open(Peer& peer, const Route& route)
{
    if (!ring_.has_memory()) {
        ring_.assign(rails_.send_memory());
    }
    peer.stream.route_ = route;
    peer.stream.counted_from_ = arrivals_;
    peer.stream.phase_ = peers_.jobs().has_other_jobs() ? Phase::handshake_due : Phase::open;
}

void ReliableStream::suspend(Peer& peer)
{
    peer.stream.phase_ = Phase::suspended;
    has_unreclaimed_ = true;
    drop_control(peer);
}

// The peer's old ring is not used again, since writes to it may still be on their way.
void ReliableStream::resume(Peer& peer, const Route& route, std::uint32_t generation)
{
    PeerState& state = peer.stream;
    state.route_ = route;
    state.generation_ = generation;
    state.phase_ = Phase::handshake_sent;
    state.answered_probe_ = state.acked_;
    release_copies(state);
    state.replay_.rewind();
    state.remote_ring_.reset();
    state.grant_.reset();
    state.packets_until_busy_ = busy_packets;
    schedule_probe(peer);
}

void ReliableStream::drop_control(Peer& to)
{
    PeerState& state = to.stream;
    state.is_ack_due_ = state.is_reply_due_ = state.is_probe_due_ = state.is_grant_due_ = false;
}

// The handshake of the next generation does the work of whatever a suspended stream leaves out.
void ReliableStream::mark_due(Peer& to, bool& is_due)
{
    if (!to.stream.is_suspended()) {
        is_due = true;
        backlog_.mark_pending(to);
    }
}

void ReliableStream::schedule_ack(Peer& to)
{
    mark_due(to, to.stream.is_ack_due_);
}

void ReliableStream::schedule_probe(Peer& to)
{
    mark_due(to, to.stream.is_probe_due_);
}

void ReliableStream::advance_handshake(Peer& to)
{
    PeerState& state = to.stream;
    if (state.phase_ == Phase::handshake_due && !to.backlog.empty()) {
        state.phase_ = Phase::handshake_sent;
        schedule_probe(to);
    }
    if (state.phase_ != Phase::replaying) {
        return;
    }
    while (state.replay_.must_replay()) {
        const Packet packet = state.replay_.next_to_replay();
        const WireHeader header = header_of(packet);
        if (!try_transmit_copy(to, header.kind, header.sequence, packet.subspan(sizeof header))) {
            return;
        }
        state.replay_.on_replayed();
    }
    state.phase_ = Phase::open;
}

void ReliableStream::send_due_control(Peer& to)
{
    PeerState& state = to.stream;
    if (state.is_reply_due_ &&
        try_transmit_copy(to, Kind::probe_reply, state.sent_, as_packet(state.heard_probe_))) {
        state.is_reply_due_ = false;
    }

    // A probe follows only what has left on this route. The rest is not lost, but has yet to be replayed.
    const std::uint32_t left =
        state.replay_.must_replay() ? header_of(state.replay_.next_to_replay()).sequence : state.sent_;
    if (state.is_probe_due_ &&
        try_transmit_copy(to, Kind::probe, left, as_packet(state.wanted_ack_interval_))) {
        state.is_probe_due_ = false;
        state.wanted_ack_interval_ = 0;
    } else if (state.is_handshaking() && state.generation_ != 0) {
        // Each attempt may open a connection that is refused at once, so the StallCheck keeps them apart.
        state.is_probe_due_ = false;
    }
    if (state.is_grant_due_ && state.grant_ &&
        try_transmit_copy(to, Kind::ring_grant, state.sent_, as_packet(*state.grant_))) {
        state.is_grant_due_ = false;
    }
    if (state.is_ack_due_) {
        try_transmit_copy(to, Kind::ack, state.sent_, {});
    }
}

// This is on the path of every message, so the rare cases are kept out of line.
ReliableStream::Arrival ReliableStream::on_packet(Peer& from, const WireHeader& header, Packet packet)
{
    PeerState& state = from.stream;
    if (header.generation != static_cast<std::uint16_t>(state.generation_)) {
        return Arrival::consumed;
    }

    // The differences are modulo 2^32, so an old ack looks far ahead.
    if (header.acked - state.acked_ <= state.sent_ - state.acked_) {
        state.acked_ = header.acked;
    }

    if (!state.is_open() || !is_sequenced(header.kind)) [[unlikely]] {
        on_heard(from, header.kind);
    }
    if (!is_sequenced(header.kind)) [[unlikely]] {
        on_unsequenced(from, packet);
        return Arrival::consumed;
    }
    if (header.sequence != state.received_) [[unlikely]] {
        keep_if_early(state, packet);
        return Arrival::consumed;
    }
    return Arrival::in_order;
}

[[gnu::noinline]] void ReliableStream::keep_if_early(PeerState& state, Packet packet)
{
    const std::uint32_t sequence = header_of(packet).sequence;
    if (sequence - state.received_ < window) { // modulo 2^32, so a duplicate looks far ahead
        state.early_.try_emplace(sequence, packet.begin(), packet.end());
    }
}

[[gnu::noinline]] void ReliableStream::on_heard(Peer& from, Kind kind)
{
    PeerState& state = from.stream;
    release_copies(state);
    if (state.phase_ != Phase::handshake_due && state.phase_ != Phase::handshake_sent) {
        return;
    }
    if (kind == Kind::probe) { // that does not show that our packets get through
        if (state.is_handshaking() &&
            std::exchange(state.heard_generation_, state.generation_) != state.generation_) {
            schedule_probe(from); // the peer may not have been ready for the last
        }
        return;
    }
    state.phase_ = state.replay_.must_replay() ? Phase::replaying : Phase::open;
    from.rma.has_lost_writes = false;
    backlog_.mark_pending(from);
    if (state.generation_ != 0) {
        rails_.request_check(); // for the report, since the job may be about to end
    }
}

[[gnu::noinline]] void ReliableStream::on_unsequenced(Peer& from, Packet packet)
{
    const WireHeader header = header_of(packet);
    const Packet payload = packet.subspan(sizeof header);
    if (header.kind == Kind::probe_reply) {
        from.stream.answered_probe_ = payload_as<std::uint32_t>(payload);
        from.stream.replies_++;
    } else if (header.kind == Kind::probe) {
        on_probe(from, packet);
    } else if (header.kind == Kind::ring_grant) {
        on_ring_grant(from, payload_as<RingGrant>(payload));
    }
}

void ReliableStream::on_probe(Peer& from, Packet packet)
{
    PeerState& state = from.stream;
    if (const auto interval = payload_as<std::uint32_t>(packet.subspan(sizeof(WireHeader))); interval != 0) {
        state.ack_interval_ = std::min(state.ack_interval_, interval);
        state.acks_at_interval_ = 0;
    }

    // A process that has disconnected may have exited, and a provider would refuse a reply to it for ever.
    state.heard_probe_ = header_of(packet).sequence;
    const bool has_disconnected = peers_.is_foreign(from) && state.has_received() && from.is_settled &&
                                  from.disconnect.is_idle() && state.heard_probe_ == state.ack_sent_;
    if (!has_disconnected) {
        mark_due(from, state.is_reply_due_);
    }
}

void ReliableStream::accept(Peer& from, Bytes size)
{
    PeerState& state = from.stream;
    state.received_ += units_of(size);
    if (state.received_ - state.ack_sent_ >= state.ack_interval_) [[unlikely]] {
        on_ack_interval(from);
    }
    arrivals_++;
    if (--state.packets_until_busy_ == 0) [[unlikely]] {
        grant_ring_if_busy(from);
    }
}

[[gnu::noinline]] void ReliableStream::on_ack_interval(Peer& from)
{
    PeerState& state = from.stream;
    if (!state.is_ack_due_ && ++state.acks_at_interval_ == acks_per_doubling) {
        state.ack_interval_ = std::min(2 * state.ack_interval_, window / 2);
        state.acks_at_interval_ = 0;
    }
    schedule_ack(from);
}

// Rings are few, and are not taken back. A process of another job gets none, since it may exit at any time.
[[gnu::noinline]] void ReliableStream::grant_ring_if_busy(Peer& from)
{
    PeerState& state = from.stream;
    if (state.grant_ || peers_.is_foreign(from)) {
        return;
    }
    if (arrivals_ - std::exchange(state.counted_from_, arrivals_) > busy_packets * busy_share) {
        state.packets_until_busy_ = busy_packets;
        return;
    }
    const std::size_t rail = rails_.polled_rail();
    if (const auto ring = state.is_suspended() ? std::nullopt : rails_[rail]->open_ring()) {
        state.grant_ = {ring->start, ring->number, ring->needs_notice, static_cast<std::uint32_t>(rail)};
        mark_due(from, state.is_grant_due_);
    }
}

void ReliableStream::on_ring_grant(Peer& from, const RingGrant& grant)
{
    if (grant.rail == from.stream.route_.rail && !from.stream.is_suspended() &&
        rails_[grant.rail]->has_rings()) {
        from.stream.remote_ring_ = {grant.start, grant.number, grant.needs_notice != 0};
    }
}

ReliableStream::PacketMap::node_type ReliableStream::take_next_early(Peer& from)
{
    return from.stream.early_.extract(from.stream.received_);
}

void ReliableStream::request_ack(Peer& to)
{
    PeerState& state = to.stream;
    if (state.ack_requested_at_ != state.sent_ && try_send_copy(to, Kind::ack_request, {})) {
        state.ack_requested_at_ = state.sent_;
    }
}

void ReliableStream::flush_acks(Peer& to)
{
    if (to.stream.ack_sent_ != to.stream.received_) {
        schedule_ack(to);
    }
}

void ReliableStream::abandon(Peer& peer)
{
    PeerState& state = peer.stream;
    state.acked_ = state.sent_;
    state.ack_sent_ = state.received_;
    drop_control(peer);
    state.phase_ = state.is_suspended() ? Phase::suspended : Phase::open;
    release_copies(state);
}

void ReliableStream::release_copies(PeerState& state)
{
    replay_.release(state.replay_, state.acked_);
}

} // namespace moor::channel
