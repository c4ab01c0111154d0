// Telling a slow node from one that was unlucky. Pure functions.
#pragma once

#include "doctor/report.hpp"

namespace moor::doctor {

// A node's best figures with any partner. A partner's fault, or a busy moment, cannot make those worse.
struct Best {
    std::uint64_t latency = 0; // 0, like the others, if it was never measured
    std::uint64_t sending = 0;
    std::uint64_t receiving = 0;
};

std::vector<Best> bests_of(const Trial& trial);
Best median_of(std::span<const Best> bests);

bool is_slow(const Best& best, const Best& usual);

// How the node falls behind. Empty if it does not.
std::vector<std::string> shortfalls(const Best& best, const Best& usual);

// On busy nodes single measurements scatter, and a healthy node may have had bad luck in all of its own.
bool may_be_chance(const Trial& trial, std::uint32_t node, std::span<const Best> bests, const Best& usual);

} // namespace moor::doctor
