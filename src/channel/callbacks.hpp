// The callbacks through which a channel reaches the layer above it, which is the engine.
#pragma once

#include "channel/packet.hpp"
#include "util/clock.hpp"

#include <exception>

namespace moor::channel {

struct Peer;
struct PendingSend;

// Whether this poll should read more packets from the same ring of shared memory, or the same link.
enum class PollAction : bool { stop, proceed };

enum class SendResult : bool {
    retry, // there was not enough room
    done,  // the item has nothing more to send
};

class Client {
public:
    // Allocates a peer that outlives the channel. A client derives from Peer to add state of its own.
    virtual Peer& create_peer() = 0;

    virtual PollAction on_packet(Peer& from, Kind kind, Packet packet) = 0;

    // For a client that has more kinds of packet on a network.
    virtual PollAction on_network_packet(Peer& from, Kind kind, Packet packet)
    {
        return on_packet(from, kind, packet);
    }

    // Sends an item that was queued. The item has left its queue, and `retry` puts it back at the front.
    virtual SendResult send_pending(Peer& to, PendingSend& item) = 0;

    // A bulk transfer, a zero-copy send or an RMA operation has completed. The size is 0 for an RMA operation
    // that has been aborted; any part of that operation may have been done. It is 0 for a zero-copy send.
    virtual void on_bulk_done(void* owner, Bytes size) = 0;

    // A stripe of a bulk transfer that has no memory of its own. Stripes come in any order.
    virtual void on_bulk_data(void* owner, Bytes offset, Packet data) = 0;

    // A link has failed while sending. Must not return: an exception from the channel would unwind through a
    // caller whose transfers are still queued.
    virtual void on_fault(const std::exception& fault) = 0;

    // A transfer has failed, here or at a peer. Does not return if the client's own memory is the cause.
    virtual void check_buffers() {}

    // Traffic to this peer has been stuck for a while. It may only be stopped.
    virtual void on_stalled(const Peer&) {}

    virtual Instant now() const = 0;

protected:
    ~Client() = default;
};

} // namespace moor::channel
