// Makes sense of who waits for whom. These are pure functions of a census, whose nodes hold each rank once.
#pragma once

#include "boot/census_messages.hpp"

namespace moor::boot {

// Every rank has been blocked for MOOR_STALL_REPORT, and none waits for another job, which may be at work.
bool is_hung(std::span<const NodeState> nodes);

// A line for each group of ranks that do the same, in the form of a message's further lines.
std::string describe_waits(std::span<const NodeState> nodes);

// Ranks of which each waits for the next, and the last for the first. Ranks that are all in the same
// collective are no cycle. Empty if there is none.
std::vector<Rank> find_cycle(std::span<const NodeState> nodes);

// The few that do something else than most, in ascending order.
std::vector<Rank> find_odd_ranks(std::span<const NodeState> nodes);

// Sentences on what stands out: those two, a message that nearly matches, a wait for a rank that has left.
std::vector<std::string> find_clues(std::span<const NodeState> nodes);

// The whole message.
std::string describe_hang(std::span<const NodeState> nodes);

} // namespace moor::boot
