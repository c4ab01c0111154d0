// The operations in which links are using the client's memory, taken together: what each peer has, and ending
// those of a link that has been closed.
#pragma once

#include "util/ids.hpp"

#include <cstdint>
#include <vector>

namespace moor::channel {

class BulkReceiver;
class BulkSender;
class ReliableStream;
class Rma;
struct Peer;

class OpenTransfers {
public:
    // As of the last `count`.
    struct PeerState {
        std::uint32_t rails = 0; // a bit for each link that holds memory
        Bytes bytes = 0;         // of those operations, and of the messages that the peer may be reading
        bool has_rma = false;

        // Stripes being received, RMA operations and sends that outlast their offers are marked at a tick.
        // More are marked only once all of those have ended, so one that never ends is found among any
        // others.
        int marked = 0;
        std::uint8_t marked_rail = 0;
        bool has_marked_read = false; // one that needs nothing from the peer's process
    };

    OpenTransfers(ReliableStream& stream, BulkSender& sender, BulkReceiver& receiver, Rma& rma)
        : stream_(stream), sender_(sender), receiver_(receiver), rma_(rma)
    {
    }

    // Zero-copy packets count only `with_packets`, since finding them takes a pass over the SendRing.
    void count(bool with_packets);
    void mark(); // after `count`

    // All peers that used the rail must have been suspended.
    void on_closed(std::size_t rail);

private:
    PeerState& state_of(Peer& peer);

    ReliableStream& stream_;
    BulkSender& sender_;
    BulkReceiver& receiver_;
    Rma& rma_;
    std::vector<Peer*> counted_;
};

} // namespace moor::channel
