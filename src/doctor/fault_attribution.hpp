// Finds the node that is at fault among the partners whose measurements it spoiled. These are pure functions.
#pragma once

#include "doctor/report.hpp"

#include <map>

namespace moor::doctor {

using Pair = std::pair<std::uint32_t, std::uint32_t>;

// For each measured pair of nodes, with the lower index first: a measurement that shows a fault, or null.
using PathResults = std::map<Pair, const Measurement*>;

// A path counts as good once it has worked in each direction that was measured, unless it ever damaged data.
PathResults paths_by_reach(const Trial& trial);

bool is_lossy(const Measurement& measurement);
PathResults paths_by_loss(const Trial& trial);

// A fault, and the nodes that may be its cause. `bad_paths` of their `paths` show it.
struct FaultAttribution {
    std::vector<std::uint32_t> nodes;
    const Measurement* example;
    std::size_t bad_paths;
    std::size_t paths;
};

// A fault is attributed to one node if that node fails with most of its partners, and with more than one.
// Only partners that have worked with some node count. That node's paths then count against no other node.
// Each remaining bad path is attributed to both of its ends.
std::vector<FaultAttribution> attribute_faults(PathResults paths);

} // namespace moor::doctor
