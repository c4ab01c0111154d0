// What to tell the user when the best network, or every network, does not work.
// Each text is one message for the whole job, in the form that `report` takes.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

// What is wrong with a candidate that is flawed, or that was tried and failed. None for any other.
std::optional<plan::Finding> diagnose_candidate(const planner::NetworkChoice& choice,
                                                const planner::Candidate& candidate);

// For a proved choice: that the job fell back, and why. Empty for a healthy job.
// The policy's own warnings are not part of it.
std::string fallback_warning(const planner::NetworkChoice& choice);

// For a failed choice.
std::string failure_message(const planner::NetworkChoice& choice);

// For a path of a proved rail that turns out dead on first use.
std::string dead_path_message(const planner::NetworkChoice& choice, const plan::FailedProbe& probe,
                              std::size_t rail = 0);

} // namespace moor::diagnose
