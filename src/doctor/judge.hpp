// Telling the node that is at fault from the partners that it made look bad. Pure functions.
#pragma once

#include "doctor/speeds.hpp"

namespace moor::doctor {

using Pair = std::pair<std::uint32_t, std::uint32_t>;

// Everyone meets someone else in each round, and in `rounds_for_all(count)` rounds all have met.
std::vector<Pair> pairs_in_round(std::span<const std::uint32_t> nodes, std::uint32_t round);
std::uint32_t rounds_for_all(std::size_t count);

bool is_lossy(const Measurement& measurement);

// The nodes that have failed with so many partners that more rounds would only cost time.
std::vector<std::uint32_t> hopeless_nodes(const Trial& trial);

// Pairs whose measuring again could clear a node that looks slow or has met only bad ones, or a path that
// failed once.
std::vector<Pair> second_opinions(const Trial& trial, std::uint32_t attempt);

std::vector<Complaint> judge(const Trial& trial, std::span<const std::string> names);

// Names the nodes that differ from most in any fact.
std::vector<Complaint> compare_facts(std::span<const Checkup> nodes);

// Joins those that say the same of different nodes, and puts faults first.
std::vector<Complaint> fold_complaints(std::vector<Complaint> complaints);

} // namespace moor::doctor
