// What an agent and its prober say to one another, beyond the hub's messages that the agent passes on.
#pragma once

#include "boot/messages.hpp"

namespace moor::agent {

// The socket that a prober starts with.
constexpr int prober_socket = 3;

// Who sends a probe, or answers one.
struct Badge {
    std::uint64_t token = 0;
    NodeId node = {};

    void fields(auto& visit) { visit.all(token, node); }
};

// The first message. It is answered with Loaded.
struct Load {
    static constexpr boot::Kind kind = boot::Kind::load;
    std::vector<boot::Limit> limits;
    Badge badge;
    Rank job_size = 0;

    void fields(auto& visit) { visit.all(limits, badge, job_size); }
};

struct Loaded {
    static constexpr boot::Kind kind = boot::Kind::loaded;
    std::vector<std::string> providers; // the core ones
    std::string error;

    void fields(auto& visit) { visit.all(providers, error); }
};

// The answer to a message of the same kind with no body.
struct Offers {
    static constexpr boot::Kind kind = boot::Kind::offers;
    std::vector<plan::Offer> offers;

    void fields(auto& visit) { visit.all(offers); }
};

// It is answered with an Opening for each lane, so that a crash can be laid at its door, and then Opened.
struct OpenLanes {
    static constexpr boot::Kind kind = boot::Kind::open_lanes;
    boot::Open open;
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(open, port); }
};

struct Opening {
    static constexpr boot::Kind kind = boot::Kind::opening;
    std::uint8_t lane = 0;

    void fields(auto& visit) { visit.all(lane); }
};

} // namespace moor::agent
