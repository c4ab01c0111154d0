// What the engine keeps about another process, beside what the channel keeps.
#pragma once

#include "channel/peer.hpp"
#include "engine/envelope_slots.hpp"
#include "engine/matcher.hpp"
#include "engine/protocol.hpp"

namespace moor::engine {

// The sender's view of flow control towards one peer; see flow_control.hpp.
//
// A sender that never has to wait would never poll, and so never learn that it is paused. It therefore has an
// allowance of bytes, and polls each time that it has spent it.
class SendCredit {
public:
    bool is_spent() const { return allowance_ <= 0; }
    bool is_paused() const { return is_paused_; }
    int rts_in_pause() const { return rts_in_pause_; }

    void charge_eager(Bytes size) { allowance_ -= size + unexpected_overhead; }

    void charge_rts(Bytes enclosed)
    {
        charge_eager(enclosed);
        rts_in_pause_ += is_paused_ ? 1 : 0;
    }

    // Call it after a poll.
    void renew() { allowance_ = is_paused_ ? 0 : allowance_per_poll; }

    // For a send from the backlog, which is flushed at the end of a poll: whether to leave it for the next.
    bool must_poll_first()
    {
        if (!is_spent() || is_paused_) {
            return false;
        }
        renew();
        return true;
    }

    void revoke() { allowance_ = 0; }

    // False if a later `flow` packet has overtaken this one.
    bool update(const protocol::Flow& flow)
    {
        if (flow.serial < flow_serial_) {
            return false;
        }
        flow_serial_ = flow.serial;
        is_paused_ = flow.is_paused != 0;
        rts_in_pause_ = is_paused_ ? rts_in_pause_ : 0;
        revoke();
        return true;
    }

private:
    static constexpr Bytes allowance_per_poll = 256 * KiB;

    std::uint64_t flow_serial_ = 0;
    int rts_in_pause_ = 0;
    bool is_paused_ = false;
    Bytes allowance_ = 0;
};

// The message that is arriving from a peer, if any; see long_eager.hpp. It has a receive, or else is
// unexpected.
struct LongEagerArrival {
    Bytes missing = 0;
    Transfer* receive = nullptr;
    OwnedMessage message;
};

struct PeerState {
    RequestId latest_rts = 0;     // ShmRendezvous's: the last send to this peer that has sent an RTS
    bool is_paused_by_us = false; // FlowReceiver's
    SendCredit credit;
};

// With the bases in this order, what a small send reads of each is adjacent in memory.
struct Peer : PeerState, channel::Peer {
    // For a peer across a network.
    EnvelopeSlots sent_envelopes;
    EnvelopeSlots received_envelopes;
    LongEagerArrival long_eager;
};

// How much of a message goes in each of its packets. That is whole cache lines, so that fixed-size elements
// rarely straddle two.
template <class Header>
Bytes data_per_packet(const Peer& to)
{
    return (to.max_packet - Bytes{sizeof(Header)}) / link::shm::cache_line * link::shm::cache_line;
}

} // namespace moor::engine
