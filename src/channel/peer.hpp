// What a channel keeps about another process, from the first time that the two communicate.
#pragma once

#include "channel/backlog.hpp"
#include "channel/bulk.hpp"
#include "channel/bulk_receiver.hpp"
#include "channel/disconnect.hpp"
#include "channel/open_transfers.hpp"
#include "channel/path_state.hpp"
#include "channel/reliable_stream.hpp"
#include "channel/rma.hpp"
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
    Rma::PeerState rma;
    OpenTransfers::PeerState transfers;
    StallCheck::PeerState stall;
    bool is_settled = true; // its path has not been repaired lately

    bool is_local() const { return static_cast<bool>(shm); }

    // Whether anything needs the network to move.
    bool is_waiting() const
    {
        return !stream.are_packets_acked() || stream.has_in_flight() || bulk.has_in_flight() || is_linked() ||
               stream.is_handshaking();
    }

    bool has_path() const { return path_state != nullptr; }
    const PathState& path() const { return *path_state; }
    PathState& path() { return *(path_state ? path_state : path_state = std::make_unique<PathState>()); }

    std::unique_ptr<PathState> path_state;
};

} // namespace moor::channel
