// What a channel keeps about another process, from the first time that the two communicate.
#pragma once

#include "channel/backlog.hpp"
#include "channel/bulk.hpp"
#include "channel/bulk_receiver.hpp"
#include "channel/disconnect.hpp"
#include "channel/reliable_stream.hpp"
#include "channel/shm_peer.hpp"
#include "channel/stall_check.hpp"

namespace moor::channel {

// Each PeerState is private to the class that defines it. What a small send needs comes first.
struct Peer : Hook<Peer> { // linked while it is pending in the Backlog
    Bytes max_copied = 0;  // a longer packet is better sent with Channel::try_send_zcopy
    Bytes max_packet = 0;
    Backlog::PeerState backlog;
    ShmPeer shm;
    PeerId id = {};

    // For a peer across a network.
    ReliableStream::PeerState stream;
    DisconnectState disconnect;
    BulkTransfers::PeerState bulk;
    BulkReceiver::PeerState bulk_receives;
    StallCheck::PeerState stall;

    bool is_local() const { return static_cast<bool>(shm); }
};

} // namespace moor::channel
