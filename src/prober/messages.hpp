// What an agent and its prober say to one another, beyond the hub's messages that the agent passes on.
#pragma once

#include "rpc/messages.hpp"

namespace moor::prober {

// The socket that a prober starts with.
constexpr int prober_socket = 3;

// Who sends a probe, or answers one.
struct ProbeId {
    std::uint64_t token = 0;
    NodeId node = {};

    void fields(auto& visit) { visit.all(token, node); }
};

// The first message. It is answered with Loaded.
struct Load {
    static constexpr rpc::Kind kind = rpc::Kind::load;
    std::vector<os::ResourceLimit> limits;
    ProbeId badge;
    Rank job_size = 0;

    void fields(auto& visit) { visit.all(limits, badge, job_size); }
};

struct Loaded {
    static constexpr rpc::Kind kind = rpc::Kind::loaded;
    std::vector<std::string> providers; // the core ones
    std::string error;

    void fields(auto& visit) { visit.all(providers, error); }
};

// The answer to a message of the same kind with no body.
struct ProviderEntries {
    static constexpr rpc::Kind kind = rpc::Kind::provider_entries;
    std::vector<plan::ProviderEntry> entries;

    void fields(auto& visit) { visit.all(entries); }
};

// It is answered with an Opening for each lane, so that a crash can be laid at its door, and then Opened.
struct OpenNics {
    static constexpr rpc::Kind kind = rpc::Kind::open_nics;
    rpc::OpenEndpoints open;
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(open, port); }
};

struct Opening {
    static constexpr rpc::Kind kind = rpc::Kind::opening;
    std::uint8_t lane = 0;

    void fields(auto& visit) { visit.all(lane); }
};

} // namespace moor::prober
