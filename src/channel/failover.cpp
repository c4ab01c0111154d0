#include "channel/failover.hpp"

#include "channel/bulk_receiver.hpp"
#include "channel/bulk_sender.hpp"
#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/rma.hpp"

namespace moor::channel {

Failover::Failover(link::Listener& listener, PeerTable& peers, RailSet& rails, ReliableStream& stream,
                   BulkTransfers& bulk, BulkSender& sender, BulkReceiver& receiver, Rma& rma)
    : listener_(listener),
      peers_(peers),
      rails_(rails),
      stream_(stream),
      bulk_(bulk),
      sender_(sender),
      receiver_(receiver),
      rma_(rma)
{
}

Bytes Failover::replay_bytes() const
{
    return stream_.replay_bytes();
}

std::uint32_t Failover::polled_rails() const
{
    return bulk_.has_in_flight() || sender_.has_offers() ? ~std::uint32_t{0} : rails_.packet_rails();
}

bool Failover::poll()
{
    RailSet& rails = rails_;
    if (rails.is_halted()) [[unlikely]] {
        return try_resume();
    }
    bool any = false;
    const std::uint32_t polled = polled_rails();
    for (std::size_t rail = 0; rail < rails.size(); rail++) {
        if ((polled >> rail & 1) != 0 && rails[rail] != nullptr && !rails.is_halted()) {
            any |= rails.poll(rail, listener_);
        }
    }
    return any;
}

bool Failover::try_resume()
{
    if (!rails_.try_next_generation()) {
        return false;
    }
    rma_.abort_all();
    stream_.reclaim_packets();
    for (Peer& peer : peers_) {
        if (peer.is_local()) {
            continue;
        }
        if (!peer.stream.is_replayable()) {
            fail("the job changed rails just as it was connecting to another job");
        }
        stream_.restart(peer);
        StallCheck::reset(peer);
    }
    sender_.restart();
    receiver_.restart();
    rails_.open_links();
    return true;
}

} // namespace moor::channel
