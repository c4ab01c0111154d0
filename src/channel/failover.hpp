// A rank's side of failover: polls the rails of a job that has several, and moves the channel from one
// generation to the next. The hub decides when, in hub/failover_manager.hpp.
//
//   State    Event                                  Action
//   working  a link throws, or data is lost         reports it to the hub, and halts
//   working  a new generation is announced          halts
//   halted   the new generation begins              closes all links, aborts RMA, and opens the new links
//
// Closing a link is the only way, with every provider, to take memory back from a transfer. Afterwards each
// ReliableStream replays its unacknowledged packets, and the BulkReceiver asks for the missing stripes.
#pragma once

#include "channel/bulk.hpp"

namespace moor::channel {

class BulkReceiver;
class BulkSender;
class PeerTable;
class Rma;

class Failover {
public:
    // `listener` gets the links' events.
    Failover(link::Listener& listener, PeerTable& peers, RailSet& rails, ReliableStream& stream,
             BulkTransfers& bulk, BulkSender& sender, BulkReceiver& receiver, Rma& rma);

    bool poll();
    std::uint32_t polled_rails() const; // a bit for each

    Bytes replay_bytes() const;

private:
    bool try_resume();

    link::Listener& listener_;
    PeerTable& peers_;
    RailSet& rails_;
    ReliableStream& stream_;
    BulkTransfers& bulk_;
    BulkSender& sender_;
    BulkReceiver& receiver_;
    Rma& rma_;
};

} // namespace moor::channel
