// Finds the peers to which traffic has stopped, and tells a faulty path from a peer that is not running.
//
// A peer that computes still reads its links at every tick. One that is stopped or starved of CPU does not,
// but it answers no Signal either. So a path is judged only by what a peer says after it has read its links.
//
//   If, for a tick                                       Then
//   something is unacked or queued, and no ack comes     sends a `probe`
//   replies show that later probes have overtaken it     the data is lost
//   a probe has no reply, or a transfer does not end     queries the peer by signals
//   ...and the peer keeps answering, and no bytes move   the path is silent
//   ...for 1 s, and then each 10 s                       tells the client, so that the agents test the path
#pragma once

#include "channel/routes.hpp"

#include <algorithm>
#include <optional>

namespace moor::channel {

class Client;
class PeerTable;
class RailSet;
class ReliableStream;
class Signaller;
struct Peer;

class StallCheck {
public:
    class PeerState {
    public:
        bool is_watched() const { return probe_at_ != Instant{}; }
        bool is_stalled() const { return stalled_since_ != Instant{}; }

        bool has_moved_bytes() const { return bytes_ != bytes_at_stall_; } // in this stall

        // Whether it is worth checking again before the next tick. A peer that is stopped is not.
        bool is_urgent(Instant now) const
        {
            return overtaken_at_ != Instant{} ||
                   (is_stalled() && now - std::max(stalled_since_, answered_at_) < std::chrono::seconds(1));
        }

        // Changes whenever something is acknowledged, or a transfer ends.
        std::uint32_t progress() const { return progress_; }

    private:
        friend StallCheck;

        std::uint32_t progress_ = 0;
        std::uint32_t acked_ = 0;
        int marked_transfers_ = 0;
        Instant probe_at_ = {};
        Instant unanswered_since_ = {}; // the first probe that has had no reply
        Instant overtaken_at_ = {};     // the first reply that showed a gap
        Instant transfers_since_ = {};  // when the count of marked transfers last changed
        Instant stalled_since_ = {};
        Instant answered_at_ = {};
        Instant report_at_ = {};
        std::uint32_t replies_ = 0; // the stream's count, at the last check

        // Since bytes last moved, in this stall.
        Instant first_answer_at_ = {};
        std::uint32_t last_answer_ = 0;
        int answers_ = 0;
        std::uint64_t bytes_at_stall_ = 0;
        std::uint64_t bytes_ = 0;
    };

    StallCheck(Client& client, PeerTable& peers, RailSet& rails, ReliableStream& stream, Signaller& signaller)
        : client_(client), peers_(peers), rails_(rails), stream_(stream), signaller_(signaller)
    {
    }

    // Call it for every peer at each tick, after `begin_tick`, and in between for those that are urgent.
    void begin_tick();
    std::optional<PathFault> check(Peer& peer, Instant now);

    // For a new route. The client still hears of a stall that outlasts it.
    static void restart(Peer& peer);

private:
    bool has_lost_packets(Peer& peer, Instant now);
    void probe(Peer& peer, Instant now);
    void watch_transfers(Peer& peer, Instant now);
    void report_if_due(Peer& peer, Instant now);
    bool is_silent(Peer& peer, std::size_t rail, Instant now);
    bool have_bytes_moved(Peer& peer, std::size_t rail);
    Duration patience(const Peer& peer, std::size_t rail) const;

    Client& client_;
    PeerTable& peers_;
    RailSet& rails_;
    ReliableStream& stream_;
    Signaller& signaller_;
    int first_probes_left_ = 0; // in this tick
};

} // namespace moor::channel
