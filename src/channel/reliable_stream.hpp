// Ordered, exactly-once delivery of packets across a network: sequence numbers, the window, acks, reordering,
// and replay after failover. Within one generation, no packet is ever sent twice.
//
// Sequence numbers count units of window, not packets, so an ack alone tells how much room has come back.
// Every packet's header carries an ack. `ack`, `probe`, `probe_reply` and `ring_grant` are not sequenced, and
// go in any phase. Other packets are first sent only while the stream is open and its window has room.
//
//   Phase            Event                                    Sends                    Next phase
//   open             draining, with packets unacked           ack_request
//   any              `ack_request` arrives, or the interval   ack, if no packet leaves
//                    between acks has passed
//   any              a packet arrives at a quiet rank that    the same
//                    computes for long spells
//   any              a stall, or the replay buffer fills      probe
//   any              a long packet leaves the SendRing        probe, with a shorter
//                    unacked                                  interval between acks
//   any              a peer proves busy                       ring_grant, if the link
//                                                             has a ring for it
//   any              `probe` arrives, or `flush_acks`         probe_reply, with the
//                                                             count of bulks received
//   any              a new generation begins                                           handshake_due
//   handshake_due    there is something to send               probe                    handshake_sent
//   handshake_*      the peer is heard in this generation                              replaying, or open
//   replaying        the link has room                        the unacked packets      open, after the last
//
// `ReliableStream::open` chooses the phase in which a stream starts. Only a replayable stream survives a new
// generation, and replay ignores the window. A `disconnect` is acked at once, and a disconnected peer's probe
// gets no reply.
//
// A packet's place in a link::ReceiveRing follows from its sequence number, with one slot for each unit. So
// the window alone keeps a sender from overwriting what has not been read.
#pragma once

#include "channel/replay_buffer.hpp"
#include "channel/routes.hpp"
#include "channel/send_ring.hpp"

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
    enum class Phase : std::uint8_t { open, handshake_due, handshake_sent, replaying };

    // Bulk transfers that the links have completed in this generation. A `probe_reply` acknowledges them.
    struct BulkCounts {
        std::uint32_t sent = 0;
        std::uint32_t acked = 0;
        std::uint32_t received = 0;
        std::uint32_t ack_sent = 0; // by `flush_acks`
    };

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
        std::uint16_t generation() const { return generation_; }
        bool is_open() const { return phase_ == Phase::open; }

        // Whether the stream keeps copies, and so survives failover.
        bool is_replayable() const { return is_replayable_; }

        bool has_remote_ring() const { return remote_ring_.has_value(); }
        bool has_received() const { return received_ != 0; }
        bool has_early_packets() const { return !early_.empty(); }
        bool are_packets_acked() const { return acked_ == sent_; }
        bool awaits_ack() const { return !are_packets_acked() || precedes(bulks_.acked, bulks_.sent); }
        bool is_ack_due() const { return is_ack_due_; }

        bool has_control_due() const
        {
            return is_ack_due_ || is_reply_due_ || is_probe_due_ || is_grant_due_ || replay_.must_replay();
        }

        // Changes whenever something is acknowledged, or bulk data arrives.
        std::uint32_t progress() const { return acked_ + bulks_.acked + bulks_.received; }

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
        std::uint32_t in_flight_ = 0; // packets in the SendRing that a link is still reading
        std::uint32_t packets_until_busy_ = busy_packets;
        std::uint16_t generation_ = 0;
        Phase phase_ = Phase::open;
        bool is_replayable_ = false;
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
        BulkCounts bulks_;
        PacketMap early_; // packets that have overtaken others
        ReplayBuffer::PeerState replay_;
    };

    ReliableStream(Rank rank, Bytes replay_limit, Client& client, PeerTable& peers, RailSet& rails,
                   Backlog& backlog, Traffic& traffic);

    void open(Peer& peer);

    // For a new generation, while the links are closed: the first once, and then the second for each peer.
    void reclaim_packets();
    void restart(Peer& peer);

    // Room for a payload, or null. Write the payload there, and then call `try_send`.
    std::byte* reserve(Peer& to, Bytes size);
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

    // Call it at each stall check. `was_away` says that peers may have suspected their paths since the last.
    void plan_prompt_acks(bool was_away);

    // For a pending peer: call the first before its backlog is flushed, and the second afterwards.
    void advance_handshake(Peer& to);
    void send_due_control(Peer& to);

    enum class Arrival : std::uint8_t {
        consumed, // dropped, kept for later, or a control packet
        probe_reply,
        in_order, // call `accept` and deliver it, and then do the same for each of `take_next_early`
    };

    Arrival on_packet(Peer& from, const WireHeader& header, Packet packet);
    void accept(Peer& from, Bytes size);
    static PacketMap::node_type take_next_early(Peer& from); // empty unless it is next in the sequence

    static void on_bulk_sent(Peer& to);
    static void on_bulk_received(Peer& from);

    // For finalizing; see drain.cpp.
    void request_ack(Peer& to);
    void flush_acks(Peer& to);
    static void forget_bulk_acks(Peer& peer);
    void abandon(Peer& peer); // it has exited

    // What has had to be copied for replay, and is still held.
    Bytes replay_bytes() const { return replay_.bytes(); }

private:
    static std::uint32_t units_of(Bytes payload)
    {
        return static_cast<std::uint32_t>((payload + sizeof(WireHeader) + unit - 1) / unit);
    }

    void adopt_generation(Peer& peer);
    void on_heard(Peer& from, Kind kind);
    Arrival on_unsequenced(Peer& from, Packet packet);
    void on_probe(Peer& from, Packet packet);
    void on_ack_interval(Peer& from);
    void grant_ring_if_busy(Peer& from);
    void on_ring_grant(Peer& from, const RingGrant& grant);
    static void keep_if_early(PeerState& state, Packet packet);
    void release_copies(PeerState& state);

    // stream_send.cpp
    bool may_send(const PeerState& state, Bytes size) const;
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
    std::uint32_t arrivals_at_check_ = 0;
    std::uint32_t prompt_acks_left_ = 0; // until the next check
    std::uint32_t prompt_ack_budget_;    // for later checks
};

} // namespace moor::channel
