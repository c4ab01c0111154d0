#include "channel/bulk.hpp"

#include "channel/peer.hpp"

namespace moor::channel {

void BulkTransfers::count_in_flight(Peer& peer, int change)
{
    peer.bulk.in_flight_ += change;
    in_flight_ += change;
}

} // namespace moor::channel
