// Which NIC ports carry a job's traffic while some are out of service. The hub sends a Routing as its advice.
// From it each rank computes which endpoints it may open, and which of them it prefers for a peer.
#pragma once

#include "plan/plan.hpp"
#include "plan/vote.hpp"

namespace moor::plan {

// One node's NIC on one rail. Only the first rail can have several NICs on a node.
struct NicPort {
    NodeId node = {};
    std::uint8_t rail = 0;
    std::uint8_t nic = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const NicPort&, const NicPort&) = default;

    void fields(auto& visit) { visit.all(node, rail, nic); }
};

// A path on one rail, as the NIC ports at its two ends.
using PortPair = std::pair<NicPort, NicPort>;

inline PortPair port_pair_of(std::uint8_t rail, const Path& path)
{
    return {{path.from, rail, path.from_nic}, {path.to, rail, path.to_nic}};
}

inline Path path_between(const NicPort& from, const NicPort& to)
{
    return {from.node, from.nic, to.node, to.nic};
}

// A bit for each rail, or for each of a rank's endpoints.
using Bits = std::uint32_t;

constexpr Bits bit(std::size_t position)
{
    return Bits{1} << position;
}

struct Routing {
    Bits rails = 1;                     // the rails that may be used
    std::vector<NicPort> disabled = {}; // sorted; the ports of those rails that must not be used

    friend bool operator==(const Routing&, const Routing&) = default;

    void fields(auto& visit) { visit.all(rails, disabled); }
};

// The NIC port of each endpoint that a rank may have, or none if the routing leaves that endpoint closed. The
// first `rails.width` endpoints are on the first rail, and one for each secondary rail follows. Two ranks
// communicate between endpoints that have the same index.
using Endpoints = std::vector<std::optional<NicPort>>;
Endpoints endpoints_of(const Rails& rails, const Routing& routing, const NodePlan& node, Location location);

// The endpoints that two ranks use with each other, of those that both have open: the best preferred one, or
// else all the active ones, or else the best standby one.
Bits endpoints_between(const Rails& rails, const Endpoints& ours, const Endpoints& theirs);

} // namespace moor::plan
