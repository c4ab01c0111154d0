// Which ranks, CPUs and GPUs use each NIC, for both the table and the JSON of the explanation.
#pragma once

#include "planner/network_choice.hpp"

#include <map>

namespace moor::diagnose {

// The ranks of one node that share one NIC.
struct NicUse {
    std::string interface; // empty, like the next two, if the job uses no network
    std::string device;    // "mlx5_0:1"
    IpAddress address;
    std::vector<Rank> ranks = {};
    CpuSet cpus = {};

    // Those of each rank's GPUs that are nearest to the NIC, by index, with what they share with it. They
    // share nothing if the job uses no network.
    std::map<int, std::optional<plan::Enclosure>> gpus = {};
};

// By node, and then by NIC. A job with no network has one entry for each node.
std::vector<std::vector<NicUse>> nic_uses(const planner::NetworkChoice& choice);

} // namespace moor::diagnose
