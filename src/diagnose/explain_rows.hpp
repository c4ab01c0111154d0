// The rows of an explanation, which its text and its JSON share.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// The ranks of one node that share one NIC.
struct NicUse {
    std::string interface; // empty, like the next two, if the job uses no network
    std::string device;    // "mlx5_0:1"
    IpAddress address;
    std::vector<Rank> ranks = {};
    CpuSet cpus = {};
};

// For each node.
std::vector<std::vector<NicUse>> nic_uses(const planner::NetworkChoice& choice);

// Every candidate but the current one, then everything that never was a candidate, each with its reason.
struct Loser {
    std::string provider; // empty for an interface that was rejected by itself
    std::string subject;
    std::string reason;
};

std::vector<Loser> losers(const planner::NetworkChoice& choice);

} // namespace moor::diagnose
