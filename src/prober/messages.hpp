// The messages between an agent and its prober. The agent also forwards the hub's ProbeRequest, and gets
// EndpointsOpened and ProbeResult back.
#pragma once

#include "plan/rxm_pools.hpp"
#include "rpc/messages.hpp"

namespace moor::prober {

// The descriptor on which a prober inherits the connection to its agent.
constexpr int prober_socket = 3;

// Identifies the sender of a probe's packets.
struct ProbeId {
    std::uint64_t token = 0;
    NodeId node = {};

    void fields(auto& visit) { visit.all(token, node); }
};

// The agent's first message. The reply is Loaded.
struct Load {
    static constexpr rpc::Kind kind = rpc::Kind::load;
    ProbeId probe_id;
    Rank peers = 0; // what the provider's queues are sized for

    void fields(auto& visit) { visit.all(probe_id, peers); }
};

struct Loaded {
    static constexpr rpc::Kind kind = rpc::Kind::loaded;
    std::vector<std::string> providers; // core providers only
    std::string error;
    std::string provider_path_fault = {};
    plan::LockLimit lock_limit = {};

    void fields(auto& visit) { visit.all(providers, error, provider_path_fault, lock_limit); }
};

// The reply to a message of the same kind with no body.
struct ProviderEntries {
    static constexpr rpc::Kind kind = rpc::Kind::provider_entries;
    std::vector<plan::ProviderEntry> entries;

    void fields(auto& visit) { visit.all(entries); }
};

// The prober sends an Opening before it opens each NIC, so that a crash can be attributed to that NIC. Then
// it sends EndpointsOpened.
struct OpenNics {
    static constexpr rpc::Kind kind = rpc::Kind::open_nics;
    rpc::OpenEndpoints open;
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(open, port); }
};

struct Opening {
    static constexpr rpc::Kind kind = rpc::Kind::opening;
    std::uint8_t nic = 0;

    void fields(auto& visit) { visit.all(nic); }
};

} // namespace moor::prober
