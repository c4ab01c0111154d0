// The messages between the hub and the ranks about failover. Two ranks repair their path between themselves
// (channel/recovery.hpp), and never wait for any of these.
#pragma once

#include "plan/routing.hpp"
#include "rpc/messages.hpp"

namespace moor::rpc {

// The rails that have passed their tests, and the NIC ports to avoid. The first precedes the address table,
// and decides the route on which each pair of ranks starts.
struct RailAdvice {
    static constexpr Kind kind = Kind::rail_advice;
    plan::Routing routing = {};

    void fields(auto& visit) { visit.all(routing); }
};

// What a rank has done about its path to one peer, once traffic flows again. Either end may report it.
struct PathEvent {
    enum class Cause : std::uint8_t {
        lost,   // data went missing, as when a connection is reset
        silent, // the peer is running, and nothing gets through
        error,  // the provider reported one
        slow,   // far below the port's speed, for the delay or the loss on the way
    };

    enum class Outcome : std::uint8_t {
        reconnected, // on the same rail
        left,        // for `now_on`
        stayed,      // on a slow path, since no other rail would be faster
        stuck,       // nothing flows yet, and new connections have failed on every rail
    };

    static constexpr Kind kind = Kind::path_event;
    Rank rank = 0;
    plan::NicPort port;
    std::optional<plan::NicPort> peer_port; // none for a peer in another job
    std::string peer;                       // "rank 3 on n2", or "rank 0 of another job on n4"
    Cause cause = Cause::lost;
    Outcome outcome = Outcome::reconnected;
    std::string detail; // the provider's error, or "it carries 1.2 MB/s, and 31% of its packets are resent"
    plan::NicPort now_on;

    void fields(auto& visit) { visit.all(rank, port, peer_port, peer, cause, outcome, detail, now_on); }
};

// A datagram from one rank to another of its job, which goes this way as well if it has had no answer.
struct RelayedSignal {
    static constexpr Kind kind = Kind::relayed_signal;
    Rank to = 0;
    Encoded bytes;

    void fields(auto& visit) { visit.all(to, bytes); }
};

} // namespace moor::rpc
