// The rendezvous protocol, for large messages and synchronous sends. The data moves after the match.
//
//   Packet      Payload      From      Send becomes     Receive becomes  Meaning
//   rts         Rts, [more]  sender    rts_sent         receiving        A message is ready.
//   cts         Cts          receiver  sending_packets  receiving        Send it in `data` packets.
//   data        Data, bytes  sender    done, if last    done, if last
//   fin         Reply        receiver  done             done             The receiver needs no packets.
//   cancel      Rts          sender    cancelling                        Drop this RTS, if still unmatched.
//   cancel_ack  Reply        receiver  done, cancelled                   The RTS was dropped.
//
// The RTS of a small synchronous send encloses its data. That of a large, contiguous message across the
// network encloses an offer. The channel then moves the data and ends both transfers, with no packet of this
// table, unless it gives up; see channel/bulk_protocol.hpp. For local peers, see shm_rendezvous.hpp,
// and for device memory, device_rendezvous.hpp.
#pragma once

#include "channel/channel.hpp"
#include "engine/peer.hpp"
#include "engine/request_table.hpp"

namespace moor::engine {

class DeviceRendezvous;
class ShmRendezvous;

// When and how the RTS that a receive has matched came in.
enum class Arrival : std::uint8_t {
    earlier, // it was unexpected
    now,     // in this poll
    pushed,  // in this poll, with `push_data` behind it
};

// For a receive that has matched a message whose data is still to come.
void begin_receiving(Transfer& receive, const UnexpectedMessage& message);

class Rendezvous {
public:
    Rendezvous(channel::Channel& channel, RequestTable& requests, ShmRendezvous& shm,
               DeviceRendezvous& device)
        : channel_(channel), requests_(requests), shm_(shm), device_(device)
    {
    }

    // The sender

    static protocol::Rts rts_for(const Transfer& send);

    // Whether its RTS encloses an offer.
    static bool is_bulk(const Transfer& send);

    // `enclosed` is 0, or the size of the whole message.
    bool try_send_rts(Transfer& send, Bytes enclosed);

    // Encloses no data, and queues the packet if there is no room.
    void send_rts(Transfer& send, channel::Kind kind);

    void on_cts(Peer& from, const protocol::Cts& cts);
    channel::SendResult send_data(Transfer& send); // in Stage::sending_packets
    void send_cancel(Transfer& send);

    // If the transfer has made an offer, it completes once the channel has let go of its memory.
    void complete(Transfer& transfer);

    // For `fin` and `cancel_ack`. Returns whether it has completed a blocking send.
    bool on_reply(Peer& from, const protocol::Reply& reply, Outcome outcome);

    // The receiver

    static UnexpectedMessage parse_rts(Peer& from, channel::Packet packet);

    // Starts a receive that has matched. `data` is what has come with the message.
    void accept(Transfer& receive, const UnexpectedMessage& message, channel::Packet data, Arrival arrival);

    // For a message of which nothing will be received.
    void discard(const UnexpectedMessage& message, channel::Packet enclosed);

    void send_cts(Transfer& receive);
    void send_fin(const Transfer& receive);
    void complete_with_fin(Transfer& receive);
    void on_data(Peer& from, channel::Packet packet);

    // Both ends. It also completes a zero-copy eager send.
    void on_bulk_done(Transfer& transfer, Bytes size);

private:
    bool try_send_device_rts(Transfer& send, const protocol::Rts& rts);
    channel::Packet offer_for(Transfer& send, bool may_send_ahead);

    channel::Channel& channel_;
    RequestTable& requests_;
    ShmRendezvous& shm_;
    DeviceRendezvous& device_;
};

} // namespace moor::engine
