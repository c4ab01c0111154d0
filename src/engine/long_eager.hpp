// Long eager messages, which cross the network in a burst of packets, with no rendezvous.
//
//   Packet       Payload            Meaning
//   eager_first  EagerFirst, bytes  Matches as `eager` does.
//   data         Data, bytes        Goes on with that message, if the receiver's id is `continues_eager`.
//
// A send that finds no room for all its packets becomes sending_packets, and waits at the head of the
// backlog. So no other message comes between them, and an unexpected one need not be matched until it is
// whole.
#pragma once

#include "engine/flow_control.hpp"

namespace moor::engine {

class LongEager {
public:
    LongEager(channel::Channel& channel, Matcher& matcher, RequestTable& requests, Rendezvous& rendezvous,
              FlowReceiver& flow_receiver)
        : channel_(channel),
          matcher_(matcher),
          requests_(requests),
          rendezvous_(rendezvous),
          flow_receiver_(flow_receiver)
    {
    }

    // For a standard send that does not fit one packet.
    bool suits(const Transfer& send) const;

    // False if the send must wait in the backlog. If it has begun, Rendezvous::send_data goes on with it.
    bool try_send(Transfer& send);

    // Both tell whether they have completed a receive.
    bool on_first(Peer& from, channel::Packet packet);
    bool on_data(Peer& from, channel::Packet data);

private:
    channel::Channel& channel_;
    Matcher& matcher_;
    RequestTable& requests_;
    Rendezvous& rendezvous_;
    FlowReceiver& flow_receiver_;
};

} // namespace moor::engine
