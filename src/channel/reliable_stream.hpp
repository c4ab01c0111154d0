// Ordered, exactly-once delivery of packets across a network: sequence numbers, the window, acks, reordering,
// and replay after a repair. Within one generation, no packet is ever sent twice.
//
// Sequence numbers count units of window, not packets, so an ack alone tells how much room has come back.
// Every packet's header carries an ack. `ack`, `probe`, `probe_reply` and `ring_grant` are not sequenced, and
// go unless the stream is suspended. Other packets are first sent only while it is open and its window has
// room.
//
//   Phase            Event                                    Sends                    Next phase
//   open             draining, with packets unacked           ack_request
//   any              `ack_request` arrives, or the interval   ack, if no packet leaves
//                    between acks has passed
//   any              a stall, or the replay buffer fills      probe
//   any              a long packet leaves the SendRing        probe, with a shorter
//                    unacked                                  interval between acks
//   any              a peer proves busy                       ring_grant, if the link
//                                                             has a ring for it
//   any              `probe` arrives                          probe_reply, with the
//                                                             probe's sequence number
//   any              a repair begins                                                   suspended
//   suspended        the repair has a new route               probe                    handshake_sent
//   handshake_due    there is something to send               probe                    handshake_sent
//   handshake_*      the peer shows that it hears us                                   replaying
//   replaying        the link has room                        the unacked packets      open, after the last
//
// `ReliableStream::open` chooses the phase in which a stream starts. Replay ignores the window. A
// `disconnect` is acked at once, and a disconnected peer's probe gets no reply.
//
// A packet's place in a link::ReceiveRing follows from its sequence number, with one slot for each unit. So
// the window alone keeps a sender from overwriting what has not been read.
#pragma once

#include "channel/replay_buffer.hpp"
#include "channel/routes.hpp"
#include "channel/send_ring.hpp"

#include <concepts>
#include <map>
#include <optional>
#include <vector>

namespace moor::channel {

class Backlog;
class Client;
class PeerTable;
class RailSet;
struct Peer;
struct Traffic;

class ReliableStream {
    enum class Phase : std::uint8_t { open, handshake_due, handshake_sent, replaying, suspended };

    using PacketMap = std::map<std::uint32_t, std::vector<std::byte>>; // with their headers, by sequence

    struct RingGrant {
        link::RemoteAddress start;
        std::uint16_t number = 0;
        std::uint16_t needs_notice = 0;
        std::uint32_t rail = 0;
    };

    // A unit is a KiB of a packet, rounded up. The window bounds what a peer can have in the provider's
    // queues, and among our early packets. It is one packet short of a ring, because a reply may acknowledge
    // a packet that is still being read.
    static constexpr Bytes unit = link::ReceiveRing::slot_size;
    static constexpr std::uint32_t window = link::ReceiveRing::slots - link::ReceiveRing::max_packet / unit;

    // A peer is busy if it has sent this many packets, and they are a fair share of all that have arrived.
    static constexpr std::uint32_t busy_packets = 16;

public:
    class PeerState {
    public:
        const Route& route() const { return route_; }
        std::uint32_t generation() const { return generation_; }
        bool is_open() const { return phase_ == Phase::open; }
        bool is_handshaking() const { return phase_ == Phase::handshake_sent; }

        // The links of its route may then be closed.
        bool is_suspended() const { return phase_ == Phase::suspended; }

        bool has_remote_ring() const { return remote_ring_.has_value(); }
        bool has_received() const { return received_ != 0; }
        bool has_worked() const { return has_received() || acked_ != 0 || replies_ != 0; }
        bool has_early_packets() const { return !early_.empty(); }
        bool are_packets_acked() const { return acked_ == sent_; }
        bool has_in_flight() const { return in_flight_ != 0; }
        bool is_ack_due() const { return is_ack_due_; }

        bool has_control_due() const
        {
            return is_ack_due_ || is_reply_due_ || is_probe_due_ || is_grant_due_ ||
                   phase_ == Phase::replaying;
        }

        std::uint32_t acked() const { return acked_; }
        std::uint32_t replies() const { return replies_; } // to probes

        // Whether the last probe that was answered had overtaken packets that are still unacked.
        bool has_gap() const { return precedes(acked_, answered_probe_); }

    private:
        friend ReliableStream;

        // A notice costs more than copying a packet of one slot. And a queue that is nearly full would take
        // each write and refuse its notice, so after a refusal packets go as messages until the next ack.
        bool should_write(Packet packet) const
        {
            return remote_ring_ && (!remote_ring_->needs_notice ||
                                    (std::ssize(packet) > unit && acked_ != acked_at_refusal_));
        }

        std::uint32_t sent_ = 0;
        std::uint32_t acked_ = 0; // how much of that the peer has acknowledged
        std::uint32_t received_ = 0;
        std::uint32_t ack_sent_ = 0;         // how much of that we have acknowledged
        std::uint32_t ack_requested_at_ = 0; // `sent_` at the last request
        std::uint32_t acked_at_refusal_ = UINT32_MAX;
        std::uint32_t ack_interval_ = window / 2;
        std::uint32_t in_flight_ = 0; // packets in the SendRing that the present route is still reading
        std::uint32_t packets_until_busy_ = busy_packets;
        std::uint32_t generation_ = 0;
        Phase phase_ = Phase::open;
        Route route_;
        bool is_ack_due_ = false;
        bool is_reply_due_ = false;
        bool is_probe_due_ = false;
        bool is_grant_due_ = false;
        std::optional<link::ReceiveRing> remote_ring_; // the peer's, for our packets
        std::optional<RingGrant> grant_;               // ours, for the peer's packets
        std::uint32_t counted_from_ = 0;               // `arrivals_` when `packets_until_busy_` was set
        std::uint32_t wanted_ack_interval_ = 0;        // for the next probe; 0 leaves it as it is
        std::uint32_t acks_at_interval_ = 0;
        std::uint32_t heard_probe_ = 0;    // sequence numbers: of the peer's last probe,
        std::uint32_t answered_probe_ = 0; // and of the last of ours that it has answered
        std::uint32_t replies_ = 0;
        std::uint32_t heard_generation_ = 0; // of the last probe that came during a handshake
        PacketMap early_;                    // packets that have overtaken others
        ReplayBuffer::PeerState replay_;
    };

    ReliableStream(Rank rank, Bytes replay_limit, Client& client, PeerTable& peers, RailSet& rails,
                   Backlog& backlog, Traffic& traffic);

    void open(Peer& peer, const Route& route);

    // For a repair, in this order. `reclaim_packets` serves all suspended peers.
    void suspend(Peer& peer);
    void reclaim_packets();
    void resume(Peer& peer, const Route& route, std::uint32_t generation);

    // Sends a suspended peer one byte, so that TCP notices if their connection has ended at the other end.
    void touch_connection(const Peer& peer, std::size_t rail);

    // A link may keep a packet in flight for ever if its path has failed. This has a bit for each link that
    // holds so many of them that it should be closed.
    std::uint32_t clogged_rails();
    void on_closed(std::size_t rail);

    // Calls `visit(peer, rail)` for each packet that a link reads from the client's memory.
    void for_each_zcopy(auto visit)
    {
        ring_.for_each([&](SendRing::Record& record) {
            if (record.is_in_flight && record.owner != nullptr) {
                visit(*record.peer, rail_of(record));
            }
        });
    }

    // Room for a payload, or null. Write the payload there, and then call `try_send`.
    std::byte* reserve(std::same_as<Peer> auto& to, Bytes size) // a template, since Peer is incomplete here
    {
        if (!may_send(to.stream, size)) [[unlikely]] {
            return nullptr;
        }
        if (replay_.is_filling() || !ring_.has_room(Bytes{sizeof(WireHeader)} + size)) [[unlikely]] {
            return reserve_slowly(to, size);
        }
        return ring_.draft().bytes() + sizeof(WireHeader);
    }

    bool try_send(Peer& to, Kind kind, Bytes size, std::byte* payload);

    // The link reads `body` in place, until Client::on_bulk_done.
    bool try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* owner);
    bool has_room_for_zcopy(const Peer& to);

    // Whether so many packets, with `size` bytes in all, are likely to be accepted one after another.
    bool has_room_for_burst(const Peer& to, int packets, Bytes size) const;
    bool has_in_flight() const { return ring_.has_in_flight(); } // to any peer

    // For link::Listener::on_sent.
    void on_sent(void* context);

    // Sends now, or else queues a copy in the backlog.
    void send(Peer& to, Kind kind, Packet payload);

    // Both only mark the packet as due.
    void schedule_ack(Peer& to);
    void schedule_probe(Peer& to);

    static void drop_control(Peer& to); // that is due

    // For a pending peer: call the first before its backlog is flushed, and the second afterwards.
    void advance_handshake(Peer& to);
    void send_due_control(Peer& to);

    enum class Arrival : std::uint8_t {
        consumed, // dropped, kept for later, or a control packet
        in_order, // call `accept` and deliver it, and then do the same for each of `take_next_early`
    };

    Arrival on_packet(Peer& from, const WireHeader& header, Packet packet);
    void accept(Peer& from, Bytes size);
    static PacketMap::node_type take_next_early(Peer& from); // empty unless it is next in the sequence

    // For finalizing; see drain.cpp.
    void request_ack(Peer& to);
    void flush_acks(Peer& to);
    void abandon(Peer& peer); // it has exited

    // What has had to be copied for replay, and is still held.
    Bytes replay_bytes() const { return replay_.bytes(); }

private:
    static std::uint32_t units_of(Bytes payload)
    {
        return static_cast<std::uint32_t>((payload + sizeof(WireHeader) + unit - 1) / unit);
    }

    static bool may_send(const PeerState& state, Bytes size)
    {
        return state.sent_ - state.acked_ + units_of(size) <= window && state.is_open();
    }

    void mark_due(Peer& to, bool& is_due);
    void on_heard(Peer& from, Kind kind);
    void on_unsequenced(Peer& from, Packet packet);
    void on_probe(Peer& from, Packet packet);
    void on_ack_interval(Peer& from);
    void grant_ring_if_busy(Peer& from);
    void on_ring_grant(Peer& from, const RingGrant& grant);
    static void keep_if_early(PeerState& state, Packet packet);
    void release_copies(PeerState& state);

    // stream_send.cpp
    static std::size_t rail_of(const SendRing::Record& record);
    std::byte* reserve_slowly(Peer& to, Bytes size);
    bool make_ring_room(Bytes length);
    void evict(SendRing::Record& record);
    void copy_for_replay(PeerState& state, Packet packet);
    bool make_replay_room(Peer& to);
    void probe_for_ack(Peer& to);
    bool try_send_from_link(Peer& to, Kind kind, Bytes size, std::byte* payload);
    bool try_send_copy(Peer& to, Kind kind, Packet payload);
    bool try_transmit(Peer& to, Kind kind, std::uint32_t sequence, Bytes size, std::byte* payload);
    bool try_transmit_copy(Peer& to, Kind kind, std::uint32_t sequence, Packet payload);
    void write_header(const Peer& to, Kind kind, std::uint32_t sequence, std::byte* payload) const;
    void on_transmitted(Peer& to, Bytes size);
    void on_sequenced(Peer& to, Kind kind, Bytes size);

    std::uint64_t token_;
    Rank rank_;
    Client& client_;
    PeerTable& peers_;
    RailSet& rails_;
    Backlog& backlog_;
    Traffic& traffic_;
    SendRing ring_;
    ReplayBuffer replay_;
    std::uint32_t arrivals_ = 0; // sequenced packets, from all peers
    bool has_unreclaimed_ = false;
};

} // namespace moor::channel
