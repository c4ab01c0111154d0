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

// A rank is quiet if it gets fewer packets than this between two stall checks.
constexpr std::uint32_t quiet_packets = 16;

// How many packets a quiet rank acks at once.
constexpr std::uint32_t prompt_acks_per_check = 4;
constexpr std::uint32_t prompt_acks_at_start = 8;
constexpr std::uint32_t prompt_acks_after_absence = 64;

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
      replay_(replay_limit),
      prompt_ack_budget_(prompt_acks_at_start)
{
}

// When two processes connect to each other at once, libfabric's TCP provider may take the second request for
// a restart of the peer, and close the connection with data in it. It does so only once a former peer has
// exited. So among several jobs, packets wait until a probe has been there and back.
void ReliableStream::open(Peer& peer)
{
    if (!ring_.has_memory()) {
        ring_.assign(rails_.send_memory());
    }
    peer.stream.counted_from_ = arrivals_;
    if (rails_.can_fail_over() && !peers_.is_foreign(peer)) {
        peer.stream.is_replayable_ = true;
        adopt_generation(peer);
    } else if (peers_.jobs().has_other_jobs()) {
        peer.stream.phase_ = Phase::handshake_due;
    }
}

void ReliableStream::adopt_generation(Peer& peer)
{
    PeerState& state = peer.stream;
    state.route_ = rails_.route_to(peer.id);
    state.generation_ = static_cast<std::uint16_t>(rails_.generation());
    state.phase_ = rails_.generation() != 0 ? Phase::handshake_due : Phase::open;
}

void ReliableStream::restart(Peer& peer)
{
    PeerState& state = peer.stream;
    adopt_generation(peer);
    release_copies(state);
    state.replay_.rewind();
    state.bulks_ = {};
    state.remote_ring_.reset();
    state.grant_.reset();
    state.is_grant_due_ = false;
    state.packets_until_busy_ = busy_packets;
    if (state.replay_.must_replay()) {
        backlog_.mark_pending(peer);
    }
}

void ReliableStream::schedule_ack(Peer& to)
{
    to.stream.is_ack_due_ = true;
    backlog_.mark_pending(to);
}

void ReliableStream::schedule_probe(Peer& to)
{
    to.stream.is_probe_due_ = true;
    backlog_.mark_pending(to);
}

// A rank that gets few packets may compute for long after each. Their senders would then probe it in vain,
// and suspect the path. But an ack delays the message that it answers by a whole send, which over TCP is as
// much as the message itself took. So a rank keeps acking at once only if it does have long absences.
void ReliableStream::plan_prompt_acks(bool was_away)
{
    const bool is_quiet = arrivals_ - std::exchange(arrivals_at_check_, arrivals_) < quiet_packets;
    const std::uint32_t budget =
        was_away ? prompt_acks_after_absence : prompt_ack_budget_ + prompt_acks_left_;
    prompt_acks_left_ = is_quiet ? std::min(budget, prompt_acks_per_check) : 0;
    prompt_ack_budget_ = budget - prompt_acks_left_;
}

void ReliableStream::advance_handshake(Peer& to)
{
    PeerState& state = to.stream;
    if (state.phase_ == Phase::handshake_due && (state.is_replayable_ || !to.backlog.empty())) {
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
        try_transmit_copy(to, Kind::probe_reply, state.sent_, as_packet(state.bulks_.received))) {
        state.is_reply_due_ = false;
    }
    if (state.is_probe_due_ &&
        try_transmit_copy(to, Kind::probe, state.sent_, as_packet(state.wanted_ack_interval_))) {
        state.is_probe_due_ = false;
        state.wanted_ack_interval_ = 0;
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
    if (header.generation != state.generation_) {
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
        return on_unsequenced(from, packet);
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
    if (state.is_open()) {
        return;
    }
    if (state.is_replayable_) {
        state.phase_ = Phase::replaying;
        backlog_.mark_pending(from);
    } else if (kind != Kind::probe) { // the peer's probe does not show that our packets get through
        state.phase_ = Phase::open;
    }
}

[[gnu::noinline]] ReliableStream::Arrival ReliableStream::on_unsequenced(Peer& from, Packet packet)
{
    const WireHeader header = header_of(packet);
    const Packet payload = packet.subspan(sizeof header);
    PeerState& state = from.stream;
    if (header.kind == Kind::probe_reply) {
        if (const auto count = payload_as<std::uint32_t>(payload); precedes(state.bulks_.acked, count)) {
            state.bulks_.acked = count;
        }
        return Arrival::probe_reply;
    }
    if (header.kind == Kind::probe) {
        on_probe(from, packet);
    } else if (header.kind == Kind::ring_grant) {
        on_ring_grant(from, payload_as<RingGrant>(payload));
    }
    return Arrival::consumed;
}

void ReliableStream::on_probe(Peer& from, Packet packet)
{
    PeerState& state = from.stream;
    if (const auto interval = payload_as<std::uint32_t>(packet.subspan(sizeof(WireHeader))); interval != 0) {
        state.ack_interval_ = std::min(state.ack_interval_, interval);
        state.acks_at_interval_ = 0;
    }

    // A process that has disconnected may have exited, and a provider would refuse a reply to it for ever.
    const bool has_disconnected = peers_.is_foreign(from) && state.has_received() &&
                                  from.disconnect.is_idle() && header_of(packet).sequence == state.ack_sent_;
    if (!has_disconnected) {
        state.is_reply_due_ = true;
        backlog_.mark_pending(from);
    }
}

void ReliableStream::accept(Peer& from, Bytes size)
{
    PeerState& state = from.stream;
    state.received_ += units_of(size);
    if (state.received_ - state.ack_sent_ >= state.ack_interval_ || prompt_acks_left_ != 0) [[unlikely]] {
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
    if (prompt_acks_left_ != 0) {
        prompt_acks_left_--;
    } else if (!state.is_ack_due_ && ++state.acks_at_interval_ == acks_per_doubling) {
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
    if (const auto ring = rails_.is_halted() ? std::nullopt : rails_[rail]->open_ring()) {
        state.grant_ = {ring->start, ring->number, ring->needs_notice, static_cast<std::uint32_t>(rail)};
        state.is_grant_due_ = true;
        backlog_.mark_pending(from);
    }
}

void ReliableStream::on_ring_grant(Peer& from, const RingGrant& grant)
{
    if (grant.rail == from.stream.route_.rail && !rails_.is_halted() && rails_[grant.rail]->has_rings()) {
        from.stream.remote_ring_ = {grant.start, grant.number, grant.needs_notice != 0};
    }
}

ReliableStream::PacketMap::node_type ReliableStream::take_next_early(Peer& from)
{
    return from.stream.early_.extract(from.stream.received_);
}

void ReliableStream::on_bulk_sent(Peer& to)
{
    to.stream.bulks_.sent++;
}

void ReliableStream::on_bulk_received(Peer& from)
{
    from.stream.bulks_.received++;
}

void ReliableStream::request_ack(Peer& to)
{
    PeerState& state = to.stream;
    if (state.ack_requested_at_ != state.sent_ && try_send_copy(to, Kind::ack_request, {})) {
        state.ack_requested_at_ = state.sent_;
    }
}

// It sends a `probe_reply`, because an `ack` does not carry the count of bulk transfers.
void ReliableStream::flush_acks(Peer& to)
{
    PeerState& state = to.stream;
    if (state.ack_sent_ != state.received_ || state.bulks_.ack_sent != state.bulks_.received) {
        state.bulks_.ack_sent = state.bulks_.received;
        state.is_reply_due_ = true;
        backlog_.mark_pending(to);
    }
}

void ReliableStream::forget_bulk_acks(Peer& peer)
{
    BulkCounts& bulks = peer.stream.bulks_;
    bulks.acked = bulks.sent;
    bulks.ack_sent = bulks.received;
}

void ReliableStream::abandon(Peer& peer)
{
    PeerState& state = peer.stream;
    state.acked_ = state.sent_;
    state.ack_sent_ = state.received_;
    forget_bulk_acks(peer);
    state.is_ack_due_ = state.is_reply_due_ = state.is_probe_due_ = state.is_grant_due_ = false;
    state.phase_ = Phase::open;
    release_copies(state);
}

void ReliableStream::release_copies(PeerState& state)
{
    replay_.release(state.replay_, state.acked_);
}

} // namespace moor::channel
