// What a channel keeps about a peer only once their path has needed attention.
#pragma once

#include "channel/incidents.hpp"
#include "channel/recovery.hpp"
#include "channel/signaller.hpp"

namespace moor::channel {

struct PathState {
    Signaller::PeerState signals;
    Recovery::PeerState recovery;
    Incidents::PeerState incidents;
    Instant ack_at = {}; // the earliest that a query is answered with a packet again

    // What the peer has last said of that rail of the present route.
    RailTraffic traffic_on(std::size_t rail) const
    {
        const bool is_current = signals.heard().repair.generation == signals.own().generation;
        return is_current ? signals.heard().traffic[recovery.peer_rail(rail)] : RailTraffic();
    }
};

} // namespace moor::channel
