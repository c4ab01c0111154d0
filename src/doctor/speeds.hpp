// Distinguishes a slow node from one whose measurements were unlucky. These are pure functions.
#pragma once

#include "doctor/report.hpp"

namespace moor::doctor {

// A node's best figures with any partner. A partner's fault, or a busy moment, cannot make those worse.
struct NodeSpeeds {
    std::uint64_t latency = 0; // each figure is 0 if it was never measured
    std::uint64_t sending = 0;
    std::uint64_t receiving = 0;

    bool is_measured() const { return latency != 0; }
};

std::vector<NodeSpeeds> best_speeds(const Trial& trial);
NodeSpeeds median_of(std::span<const NodeSpeeds> speeds);

bool is_slow(const NodeSpeeds& best, const NodeSpeeds& usual);

// A phrase for each figure in which the node is slow. Empty if it is not slow.
std::vector<std::string> shortfalls(const NodeSpeeds& best, const NodeSpeeds& usual);

// Whether chance could explain the node's slow figures. On busy nodes measurements scatter, and all of a
// healthy node's may happen to be bad.
bool may_be_chance(const Trial& trial, std::uint32_t node, std::span<const NodeSpeeds> speeds,
                   const NodeSpeeds& usual);

} // namespace moor::doctor
