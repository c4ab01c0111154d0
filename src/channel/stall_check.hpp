// Finds the peers to which traffic has stopped moving, and tells lost data from a slow peer.
//
// A busy peer and a dead path both leave probes unanswered, and only the agents can tell them apart. A peer
// that replies to probes, but still lacks what was sent before them, has lost that data: a connection was
// reset, and the provider silently made another. On some fabrics the peer's NIC acknowledges a probe by
// itself, which shows that the peer is only busy.
//
//   State    At a check, if                             Action
//   idle     something is unacked, in flight or queued  becomes watched
//   watched  nothing is any more                        becomes idle
//   watched  the stream has progressed                  restarts the timers
//   watched  an ack or a handshake is awaited           sends `probe`, at growing intervals if unanswered
//   watched  1 s has passed, and then each 10 s         reports the peer, so that the agents test the path
//   watched  the peer's NIC has acked the last probe    puts off that report, for up to a minute
//   watched  4 probes got a `probe_reply`, but no ack   data is lost: fails over, or throws
#pragma once

#include "util/clock.hpp"
#include "util/ids.hpp"

#include <cstdint>
#include <vector>

namespace moor::channel {

class PeerTable;
class RailSet;
class ReliableStream;
struct Peer;

class StallCheck {
public:
    class PeerState {
    public:
        bool is_watched() const { return report_at_ != Instant{}; }
        std::uint32_t progress() const { return progress_; } // the stream's, when the timers were started

    private:
        friend StallCheck;

        std::uint32_t progress_ = 0;
        Instant since_ = {};
        Instant report_at_ = {};
        Instant probe_at_ = {};
        int unanswered_probes_ = 0;
        int replies_without_ack_ = 0;
        bool has_reply_ = false;          // since the last probe
        bool is_probe_delivered_ = false; // likewise
    };

    StallCheck(PeerTable& peers, RailSet& rails, ReliableStream& stream)
        : peers_(peers), rails_(rails), stream_(stream)
    {
    }

    // Returns the peers whose paths should be tested.
    std::vector<PeerId> run(Instant now);

    static void on_probe_reply(Peer& from);
    static void on_probe_delivered(Peer& to);
    static void reset(Peer& peer);

private:
    bool is_path_suspect(Peer& peer, Instant now);
    void probe(Peer& to, bool awaits_ack, Instant now);
    void report_loss(const Peer& to);

    PeerTable& peers_;
    RailSet& rails_;
    ReliableStream& stream_;
    Instant last_run_ = {};
};

} // namespace moor::channel
