// Which nodes are to measure their path next. Pure functions.
#pragma once

#include "doctor/fault_attribution.hpp"

namespace moor::doctor {

// Everyone meets someone else in each round, and in `rounds_for_all(count)` rounds all have met.
std::vector<Pair> pairs_in_round(std::span<const std::uint32_t> nodes, std::uint32_t round);
std::uint32_t rounds_for_all(std::size_t count);

// The nodes that have failed with so many partners that more rounds would only cost time.
std::vector<std::uint32_t> hopeless_nodes(const Trial& trial);

// Pairs whose measuring again could clear a node that looks slow or has met only bad ones, or a path that
// failed once.
std::vector<Pair> second_opinions(const Trial& trial, std::uint32_t attempt);

} // namespace moor::doctor
