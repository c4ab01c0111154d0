// What to tell the user when there is no network even to try.
#pragma once

#include "planner/candidates.hpp"

namespace moor::diagnose {

std::string no_network_message(const plan::Job& job, const planner::Ranking& ranking);

// For a round that failed, if the limits on locked memory explain it.
std::optional<plan::Finding> blame_lock_limits(const plan::Job& job, const plan::RoundResult& round);

// Each gives a line for each set of nodes that are alike. A line starts with a newline.
std::string list_interfaces(const plan::Job& job);
std::string list_remarks(const plan::Job& job);

std::string all_names(const plan::Job& job);

// Jobs of more nodes than this are shown with alike nodes folded together.
constexpr std::size_t most_nodes_unfolded = 4;

} // namespace moor::diagnose
