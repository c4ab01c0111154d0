// Telling the node that is at fault from the partners that it made look bad. Pure functions.
#pragma once

#include "doctor/report.hpp"

#include <map>

namespace moor::doctor {

using Pair = std::pair<std::uint32_t, std::uint32_t>;

// What became of each pair of nodes, with the lower first: a measurement that shows a fault, or null.
using Paths = std::map<Pair, const Measurement*>;

// A path is cleared once it has worked both ways.
Paths paths_by_reach(const Trial& trial);

bool is_lossy(const Measurement& measurement);
Paths paths_by_loss(const Trial& trial);

struct FaultAttribution {
    std::vector<std::uint32_t> nodes;
    const Measurement* example;
    std::size_t bad_paths;
    std::size_t paths;
};

// A node is to blame if it fails with most of its partners, and with more than one. Only partners that have
// worked with someone count. Its paths then count against nobody else, and what remains is laid on both ends.
std::vector<FaultAttribution> attribute_faults(Paths paths);

} // namespace moor::doctor
