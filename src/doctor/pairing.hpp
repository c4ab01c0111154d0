// Schedules which pairs of nodes measure their path in each round. These are pure functions.
#pragma once

#include "doctor/fault_attribution.hpp"

namespace moor::doctor {

// A round-robin tournament: each node has at most one partner in a round, and `rounds_for_all(count)` rounds
// cover every pair.
std::vector<Pair> pairs_in_round(std::span<const std::uint32_t> nodes, std::uint32_t round);
std::uint32_t rounds_for_all(std::size_t count);

// The nodes that have failed with so many partners that more rounds would only cost time.
std::vector<std::uint32_t> dead_nodes(const Trial& trial);

// The pairs to measure again, because that could clear a suspect: a node that looks slow, a node that has had
// only faulty partners, or a path that has failed once.
std::vector<Pair> pairs_to_retry(const Trial& trial, std::uint32_t attempt);

} // namespace moor::doctor
