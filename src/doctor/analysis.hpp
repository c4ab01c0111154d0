// Turns doctor's measurements and the nodes' facts into problems. These are pure functions.
#pragma once

#include "doctor/speeds.hpp"

namespace moor::doctor {

// Finds the nodes and paths that are unreachable, lossy or slow. `names` has the name of each node.
std::vector<Problem> analyse(const Trial& trial, std::span<const std::string> names);

// Warns about each node that differs from the majority in any fact.
std::vector<Problem> compare_facts(std::span<const NodeReport> nodes);

// Merges single-node problems that have the same text, and sorts faults before warnings.
std::vector<Problem> merge_problems(std::vector<Problem> problems);

} // namespace moor::doctor
