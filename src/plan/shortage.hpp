// What to tell the user when there is no network even to try.
#pragma once

#include "plan/candidate.hpp"

namespace moor::plan {

std::string describe_shortage(const Job& job, const Ranking& ranking);

// For a round that failed, if the limits on locked memory explain it.
std::optional<Finding> blame_lock_limits(const Job& job, const Round& round);

// Each gives a line for each set of nodes that are alike. A line starts with a newline.
std::string list_interfaces(const Job& job);
std::string list_remarks(const Job& job);

std::string all_names(const Job& job);

// Jobs of more nodes than this are shown with alike nodes folded together.
constexpr std::size_t most_nodes_unfolded = 4;

} // namespace moor::plan
