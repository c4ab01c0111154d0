// Sends and receives Signals. They go on one rail. If that gets no answer they go on all, and then through
// the relay as well.
#pragma once

#include "channel/signal.hpp"

#include <functional>

namespace moor::channel {

class PeerTable;
class RailSet;
struct Peer;

class Signaller {
public:
    class PeerState {
    public:
        RepairState& own() { return own_.repair; }
        const RepairState& own() const { return own_.repair; }
        const Signal& heard() const { return heard_; } // the latest
        Instant heard_at() const { return heard_at_; }
        std::uint32_t answers() const { return heard_.answer; }

    private:
        friend Signaller;

        bool is_answered() const { return heard_.answer == own_.query; }

        Signal own_;
        Signal heard_;
        Instant heard_at_ = {};
        Instant asked_at_ = {}; // when the present query was first sent
        Instant ask_at_ = {};
        Instant relay_at_ = {};
        bool is_due_ = false;
        bool is_relay_due_ = false;
        bool needs_relay_ = false; // the latest signal came only that way
    };

    // `find_peer` adds the peer if it is new.
    Signaller(Rank rank, const PeerTable& peers, RailSet& rails, std::function<Peer&(PeerId)> find_peer)
        : rank_(rank), peers_(peers), rails_(rails), find_peer_(std::move(find_peer))
    {
    }

    // Returns the peers that have been heard.
    std::vector<Peer*> receive(Instant now);

    // Call it at every check for as long as answers are wanted. It asks less often while none come.
    void ask(Peer& peer, Instant now);

    // For a change in `own()`.
    void tell(Peer& peer, Instant now);

    // Sends what the calls above have made due.
    void flush();

private:
    Peer* take(const Encoded& bytes, Instant now);
    void mark_due(Peer& peer);
    void begin_query(Peer& peer, Instant now);

    Rank rank_;
    const PeerTable& peers_;
    RailSet& rails_;
    std::function<Peer&(PeerId)> find_peer_;
    std::vector<Peer*> due_;
};

} // namespace moor::channel
