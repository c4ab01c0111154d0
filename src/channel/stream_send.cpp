// ReliableStream's sending. A packet is written once, in the SendRing, and a link sends it from there.
// Control packets and replays go through the link's own buffers instead, so that a full ring cannot hold them
// up.
#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/reliable_stream.hpp"
#include "channel/traffic.hpp"
#include "util/copy.hpp"

#include <algorithm>
#include <new>

namespace moor::channel {
namespace {

constexpr Bytes header_size = sizeof(WireHeader);

bool is_acked(SendRing::Record& record, std::uint32_t acked)
{
    std::uint32_t sequence = 0;
    std::memcpy(&sequence, record.bytes() + offsetof(WireHeader, sequence), sizeof sequence);
    return precedes(sequence, acked);
}

} // namespace

// Packets to slow peers may leave the ring no gap. A peer that has none in flight is not to blame for that,
// so it may use a buffer of the link's.
[[gnu::noinline]] std::byte* ReliableStream::reserve_slowly(Peer& to, Bytes size)
{
    if (!make_replay_room(to)) {
        return nullptr;
    }
    if (make_ring_room(header_size + size)) {
        return ring_.draft().bytes() + header_size;
    }
    std::byte* packet = to.stream.in_flight_ == 0 ? rails_[to.stream.route_.rail]->reserve() : nullptr;
    return packet != nullptr ? packet + header_size : nullptr;
}

bool ReliableStream::try_send(Peer& to, Kind kind, Bytes size, std::byte* payload)
{
    if (to.disconnect.is_closed() && is_client_kind(kind)) [[unlikely]] {
        return true;
    }
    if (!ring_.holds(payload - header_size)) [[unlikely]] {
        return try_send_from_link(to, kind, size, payload);
    }
    PeerState& state = to.stream;
    write_header(to, kind, state.sent_, payload);
    const Packet packet(payload - header_size, header_size + size);

    // Beyond half of the ring, a peer may have only one packet in flight. So slow ones cannot fill it.
    void* context = state.in_flight_ != 0 && ring_.is_half_in_flight() ? nullptr : &ring_.draft();
    link::SendStatus status = link::SendStatus::refused;
    const bool is_sent = rails_.try_post(state.route_.rail, [&](link::Link& link) {
        status = state.should_write(packet) ? link.write_in_place(to.id, packet, context, *state.remote_ring_,
                                                                  state.sent_ % link::ReceiveRing::slots)
                                            : link.send_in_place(to.id, packet, context);
        return status == link::SendStatus::copied || status == link::SendStatus::in_flight;
    });
    const auto lend_to_link = [&](bool is_kept) {
        ring_.commit(to, std::ssize(packet), is_kept, /*is_in_flight=*/true).owner = nullptr;
        state.in_flight_++;
    };
    if (!is_sent) [[unlikely]] {
        state.acked_at_refusal_ = state.acked_;
        if (status == link::SendStatus::abandoned) {
            lend_to_link(/*is_kept=*/false);
        }
        return false;
    }
    if (status == link::SendStatus::in_flight) {
        lend_to_link(/*is_kept=*/true);
    } else {
        ring_.commit(to, std::ssize(packet), /*is_kept=*/true, /*is_in_flight=*/false);
    }
    on_transmitted(to, size);
    on_sequenced(to, kind, size);
    return true;
}

[[gnu::noinline]] bool ReliableStream::try_send_from_link(Peer& to, Kind kind, Bytes size, std::byte* payload)
{
    if (!try_transmit(to, kind, to.stream.sent_, size, payload)) {
        return false;
    }
    on_sequenced(to, kind, size);
    copy_for_replay(to.stream, Packet(payload - header_size, payload + size));
    return true;
}

bool ReliableStream::has_room_for_zcopy(const Peer& to)
{
    return !ring_.is_half_in_flight() && make_ring_room(header_size + to.max_packet);
}

bool ReliableStream::has_room_for_burst(const Peer& to, int packets, Bytes size) const
{
    return may_send(to.stream, size + packets * (header_size + unit)) && !ring_.is_half_in_flight() &&
           !replay_.is_filling() && packets <= rails_[to.stream.route_.rail]->max_burst();
}

// A send must complete without the receiver's help, so replay needs a copy of the body. That is made
// while the packet travels.
bool ReliableStream::try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* owner)
{
    PeerState& state = to.stream;
    const Bytes size = std::ssize(head) + std::ssize(body);
    const Bytes head_length = header_size + std::ssize(head);
    const Bytes stored = header_size + size;
    if (!may_send(state, size) || !make_replay_room(to) || !make_ring_room(stored)) {
        return false;
    }
    SendRing::Record& record = ring_.draft();
    std::ranges::copy(head, record.bytes() + header_size);
    write_header(to, kind, state.sent_, record.bytes() + header_size);
    if (!rails_.try_post(state.route_.rail, [&](link::Link& link) {
            return link.send_gathered(to.id, Packet(record.bytes(), head_length), body, &record);
        })) {
        return false;
    }
    copy_bytes(record.bytes() + head_length, body.data(), stored - head_length);
    ring_.commit(to, stored, /*is_kept=*/true, /*is_in_flight=*/true).owner = owner;
    state.in_flight_++;
    on_transmitted(to, size);
    on_sequenced(to, kind, size);
    return true;
}

void ReliableStream::on_sent(void* context)
{
    auto& record = *static_cast<SendRing::Record*>(context);
    ring_.on_sent(record);
    record.peer->stream.in_flight_ -= record.state < SendRing::Record::reclaimed ? 1 : 0;
    if (record.owner != nullptr) {
        client_.on_bulk_done(record.owner, 0);
    }
}

bool ReliableStream::try_send_copy(Peer& to, Kind kind, Packet payload)
{
    std::byte* room = to.backlog.empty() ? reserve(to, std::ssize(payload)) : nullptr;
    if (room == nullptr) {
        return false;
    }
    std::ranges::copy(payload, room);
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
    new (payload - header_size) WireHeader{
        token_, rank_,       sequence, state.received_, static_cast<std::uint16_t>(state.generation_),
        kind,   wire_version};
}

void ReliableStream::on_transmitted(Peer& to, Bytes size)
{
    to.stream.ack_sent_ = to.stream.received_;
    to.stream.is_ack_due_ = false;
    traffic_.network_packets++;
    traffic_.rail_bytes[to.stream.route_.rail] += size;
}

void ReliableStream::on_sequenced(Peer& to, Kind kind, Bytes size)
{
    to.stream.sent_ += units_of(size);
    to.disconnect.on_sent(kind);
}

// For a payload in the link's buffer.
bool ReliableStream::try_transmit(Peer& to, Kind kind, std::uint32_t sequence, Bytes size, std::byte* payload)
{
    write_header(to, kind, sequence, payload);
    const Bytes length = header_size + size;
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
    std::byte* room = to.stream.is_suspended() ? nullptr : rails_[to.stream.route_.rail]->reserve();
    if (room == nullptr) {
        return false;
    }
    room += header_size;
    std::ranges::copy(payload, room);
    return try_transmit(to, kind, sequence, std::ssize(payload), room);
}

bool ReliableStream::make_ring_room(Bytes length)
{
    return ring_.has_room(length) || ring_.make_room(length, [this](SendRing::Record& record) {
        if (!is_acked(record, record.peer->stream.acked_)) [[unlikely]] {
            evict(record);
        }
    });
}

// The peer's acks have come too seldom for its share of the ring, so it is asked to send them twice as often
// as the ring comes round. It is asked once for all the packets that are unacked now.
[[gnu::noinline]] void ReliableStream::evict(SendRing::Record& record)
{
    PeerState& state = record.peer->stream;
    copy_for_replay(state, record.packet());
    const bool has_asked = state.ack_requested_at_ - header_of(record.packet()).sequence - 1 < window;
    if (record.size > ReplayBuffer::max_spare_size && !has_asked) {
        state.wanted_ack_interval_ = (state.sent_ - state.acked_) / 2;
        probe_for_ack(*record.peer);
    }
}

void ReliableStream::copy_for_replay(PeerState& state, Packet packet)
{
    release_copies(state);
    replay_.add(state.replay_, packet);
    traffic_.replay_copies++;
}

std::size_t ReliableStream::rail_of(const SendRing::Record& record)
{
    return record.state >= SendRing::Record::reclaimed ? record.state - SendRing::Record::reclaimed
                                                       : record.peer->stream.route_.rail;
}

void ReliableStream::reclaim_packets()
{
    if (!std::exchange(has_unreclaimed_, false)) {
        return;
    }
    ring_.for_each([&](SendRing::Record& record) {
        if (record.peer == nullptr || record.state >= SendRing::Record::reclaimed ||
            !record.peer->stream.is_suspended()) {
            return;
        }
        PeerState& state = record.peer->stream;
        if (record.is_kept() && !is_acked(record, state.acked_)) {
            copy_for_replay(state, record.packet());
        }
        state.in_flight_ -= record.is_in_flight ? 1 : 0; // it may never leave
        record.state = SendRing::Record::reclaimed + state.route_.rail;
    });
}

// Less than half of the ring must be held in all, or every peer would be limited to one packet in flight.
std::uint32_t ReliableStream::clogged_rails()
{
    Bytes held = 0;
    std::uint32_t rails = 0;
    if (ring_.has_in_flight()) {
        ring_.for_each([&](const SendRing::Record& record) {
            if (record.is_in_flight && record.state >= SendRing::Record::reclaimed) {
                held += SendRing::weight_of(record);
                rails |= 1U << rail_of(record);
            }
        });
    }
    return held > ring_.size() / 4 ? rails : 0;
}

void ReliableStream::on_closed(std::size_t rail)
{
    ring_.for_each([&](SendRing::Record& record) {
        if (record.is_in_flight && rail_of(record) == rail) {
            on_sent(&record);
        }
    });
}

void ReliableStream::touch_connection(const Peer& peer, std::size_t rail)
{
    rails_.try_post(rail,
                    [&](link::Link& link) { return link.reserve() != nullptr && link.send(peer.id, 1); });
}

// A peer acknowledges unasked only after half a window, which many peers may never reach, so this asks. A
// peer may always be sent one packet for each round trip. Those with copies are held to that once the buffer
// is half full, so that busy peers do not slow the traffic to others, and all are once it is full.
bool ReliableStream::make_replay_room(Peer& to)
{
    if (!replay_.is_filling()) {
        return true;
    }
    replay_.sweep_if_due([this] {
        for (Peer& peer : peers_) {
            release_copies(peer.stream);
            if (peer.stream.replay_.has_sent()) {
                probe_for_ack(peer);
            }
        }
    });
    PeerState& state = to.stream;
    release_copies(state);
    const bool is_held =
        replay_.is_full() ? !state.are_packets_acked() : replay_.is_half_full() && state.replay_.has_sent();
    if (is_held) {
        probe_for_ack(to);
    }
    return !is_held;
}

void ReliableStream::probe_for_ack(Peer& to)
{
    if (to.stream.ack_requested_at_ != to.stream.sent_) {
        to.stream.ack_requested_at_ = to.stream.sent_;
        schedule_probe(to);
    }
}

} // namespace moor::channel
