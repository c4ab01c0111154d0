// The rendezvous protocol, for large messages and synchronous sends. The data moves after the match.
//
//   Packet      Payload      From      Send becomes     Receive becomes  Meaning
//   rts         Rts, [data]  sender    rts_sent         receiving        A message is ready. A small
//                                                                        synchronous one encloses its data.
//   cts         Cts          receiver  sending_bulk or  receiving        Send this chunk: as a bulk transfer,
//                                      sending_packets                   or in `data` packets.
//   data        Data, bytes  sender    done, if last    done, if last
//   fin         Reply        receiver  done             done             The receiver has the data, and has
//                                                                        needed no CTS.
//   cancel      Rts          sender    cancelling                        Drop this RTS, if still unmatched.
//   cancel_ack  Reply        receiver  done, cancelled                   The RTS was dropped.
//
// No FIN follows a CTS: each end is done when its last byte has moved. Local peers have faster ways to move
// the data, and there a receive may also wait for the sender's share of the copy; see shm_rendezvous.hpp.
#pragma once

#include "channel/channel.hpp"
#include "engine/peer.hpp"
#include "engine/request_table.hpp"

namespace moor::engine {

class ShmRendezvous;

// When and how the RTS that a receive has matched came in.
enum class Arrival : std::uint8_t {
    earlier, // it was unexpected
    now,     // in this poll
    pushed,  // in this poll, with `push_data` behind it
};

class Rendezvous {
public:
    Rendezvous(channel::Channel& channel, RequestTable& requests, ShmRendezvous& shm)
        : channel_(channel), requests_(requests), shm_(shm)
    {
    }

    // The sender

    static protocol::Rts rts_for(const Transfer& send);

    // `enclosed` is 0, or the size of the whole message.
    bool try_send_rts(Transfer& send, Bytes enclosed);

    void on_cts(Peer& from, const protocol::Cts& cts);
    channel::SendResult send_data(Transfer& send); // from the backlog, where `on_cts` has put it
    void send_cancel(Transfer& send);

    // For `fin` and `cancel_ack`. Returns whether it has completed a blocking send.
    bool on_reply(Peer& from, const protocol::Reply& reply, Outcome outcome);

    // The receiver

    static UnexpectedMessage parse_rts(Peer& from, channel::Packet packet);

    // Starts a receive that has matched. `data` is what has come with the message.
    void accept(Transfer& receive, const UnexpectedMessage& message, channel::Packet data, Arrival arrival);

    enum class Method : bool { packets, bulk };
    void send_cts(Transfer& receive, Method method);
    void send_fin(const Transfer& receive);
    void complete_with_fin(Transfer& receive);
    void on_data(Peer& from, channel::Packet packet);

    // Both ends. It also completes a zero-copy eager send.
    void on_bulk_done(Transfer& transfer, Bytes size);

private:
    channel::Channel& channel_;
    RequestTable& requests_;
    ShmRendezvous& shm_;
};

} // namespace moor::engine
