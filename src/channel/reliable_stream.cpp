#include "channel/reliable_stream.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

// A packet takes one unit, and one more for each KiB. The window bounds what a peer can have in the
// provider's queues, and among our early packets.
constexpr std::uint32_t window = 512;

std::uint32_t units_of(Bytes payload)
{
    return 1 + payload / KiB;
}

} // namespace

ReliableStream::ReliableStream(Rank rank, Bytes replay_limit, PeerTable& peers, RailSet& rails,
                               Backlog& backlog, Traffic& traffic)
    : token_(peers.jobs().own_job().token),
      rank_(rank),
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
void ReliableStream::open(Peer& peer)
{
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
    if (state.replay_.must_replay()) {
        backlog_.mark_pending(peer);
    }
}

std::byte* ReliableStream::reserve(Peer& to, Bytes size)
{
    const PeerState& state = to.stream;
    if (state.sent_ - state.acked_ + units_of(size) > window || !state.is_open()) {
        return nullptr;
    }
    if (rails_.can_fail_over() && (rails_.is_halted() || (replay_.is_filling() && !make_replay_room(to)))) {
        return nullptr;
    }
    std::byte* packet = rails_[state.route_.rail]->reserve();
    return packet != nullptr ? packet + sizeof(WireHeader) : nullptr;
}

bool ReliableStream::try_send(Peer& to, Kind kind, Bytes size, std::byte* payload)
{
    if (to.disconnect.is_closed() && is_client_kind(kind)) [[unlikely]] {
        return true;
    }
    PeerState& state = to.stream;
    if (!try_transmit(to, kind, state.sent_, size, payload)) {
        return false;
    }
    state.sent_ += units_of(size);
    to.disconnect.on_sent(kind);
    if (state.is_replayable_) { // only now, so that copying does not delay the packet
        release_copies(state);
        replay_.add(state.replay_, Packet(payload - sizeof(WireHeader), payload + size));
    }
    return true;
}

bool ReliableStream::try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* context)
{
    const Bytes size = std::ssize(head) + std::ssize(body);
    std::byte* payload = reserve(to, size);
    if (payload == nullptr) {
        return false;
    }
    std::copy(head.begin(), head.end(), payload);
    write_header(to, kind, to.stream.sent_, payload);
    if (!rails_.try_post(to.stream.route_.rail, [&](link::Link& link) {
            return link.send_gathered(to.id, Bytes{sizeof(WireHeader)} + std::ssize(head), body, context);
        })) {
        return false;
    }
    on_transmitted(to, size);
    to.stream.sent_ += units_of(size);
    to.disconnect.on_sent(kind);
    return true;
}

bool ReliableStream::try_send_copy(Peer& to, Kind kind, Packet payload)
{
    std::byte* room = to.backlog.empty() ? reserve(to, std::ssize(payload)) : nullptr;
    if (room == nullptr) {
        return false;
    }
    std::copy(payload.begin(), payload.end(), room);
    return try_send(to, kind, std::ssize(payload), room);
}

void ReliableStream::send(Peer& to, Kind kind, Packet payload)
{
    if (!try_send_copy(to, kind, payload)) {
        backlog_.push_copy(to, kind, payload);
    }
}

void ReliableStream::write_header(const Peer& to, Kind kind, std::uint32_t sequence, std::byte* payload) const
{
    const PeerState& state = to.stream;
    const WireHeader header = {
        token_, rank_, sequence, state.received_, state.generation_, kind, wire_version,
    };
    std::memcpy(payload - sizeof header, &header, sizeof header);
}

void ReliableStream::on_transmitted(Peer& to, Bytes size)
{
    to.stream.ack_sent_ = to.stream.received_;
    to.stream.is_ack_due_ = false;
    traffic_.network_packets++;
    traffic_.rail_bytes[to.stream.route_.rail] += size;
}

bool ReliableStream::try_transmit(Peer& to, Kind kind, std::uint32_t sequence, Bytes size, std::byte* payload)
{
    write_header(to, kind, sequence, payload);
    const Bytes length = size + Bytes{sizeof(WireHeader)};
    if (!rails_.try_post(to.stream.route_.rail, [&](link::Link& link) {
            return kind == Kind::probe ? link.send_probe(to.id, length) : link.send(to.id, length);
        })) {
        return false;
    }
    on_transmitted(to, size);
    return true;
}

// Ignores the window. Otherwise two peers with full windows would wait for each other's acks.
bool ReliableStream::try_transmit_copy(Peer& to, Kind kind, std::uint32_t sequence, Packet payload)
{
    std::byte* room = rails_.is_halted() ? nullptr : rails_[to.stream.route_.rail]->reserve();
    if (room == nullptr) {
        return false;
    }
    room += sizeof(WireHeader);
    std::copy(payload.begin(), payload.end(), room);
    return try_transmit(to, kind, sequence, std::ssize(payload), room);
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
    if (state.is_probe_due_ && try_transmit_copy(to, Kind::probe, state.sent_, {})) {
        state.is_probe_due_ = false;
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

    // Copies are usually freed by the next send instead, so that freeing them does not delay a reply.
    if (!state.is_open() || !is_sequenced(header.kind) || replay_.is_filling()) [[unlikely]] {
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

    // A process that has disconnected may have exited, and a provider would refuse a reply to it for ever.
    const bool has_disconnected = peers_.is_foreign(from) && state.has_received() &&
                                  from.disconnect.is_idle() && header.sequence == state.ack_sent_;
    if (header.kind == Kind::probe && !has_disconnected) {
        state.is_reply_due_ = true;
        backlog_.mark_pending(from);
    }
    return Arrival::consumed;
}

void ReliableStream::accept(Peer& from, Kind kind, Bytes size)
{
    PeerState& state = from.stream;
    state.received_ += units_of(size);
    if (kind == Kind::ack_request || state.received_ - state.ack_sent_ >= window / 2) {
        schedule_ack(from);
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
    state.is_ack_due_ = state.is_reply_due_ = state.is_probe_due_ = false;
    state.phase_ = Phase::open;
    release_copies(state);
}

// A peer acknowledges unasked only after half a window, which many peers may never reach, so this asks. When
// the buffer is full, a peer with no copies may still be sent one packet. Busy peers therefore cannot stop
// the traffic to others.
bool ReliableStream::make_replay_room(Peer& to)
{
    replay_.sweep_if_due([this] {
        for (Peer& peer : peers_) {
            probe_for_ack(peer);
        }
    });
    if (replay_.is_full()) {
        probe_for_ack(to);
    }
    return !replay_.is_full() || !to.stream.replay_.has_sent();
}

void ReliableStream::probe_for_ack(Peer& to)
{
    PeerState& state = to.stream;
    release_copies(state);
    if (state.replay_.has_sent() && state.ack_requested_at_ != state.sent_) {
        state.ack_requested_at_ = state.sent_;
        schedule_probe(to);
    }
}

void ReliableStream::release_copies(PeerState& state)
{
    replay_.release(state.replay_, state.acked_);
}

} // namespace moor::channel
