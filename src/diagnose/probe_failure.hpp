// The messages that tell the user that the best network, or every network, does not work. Each is one message
// for the whole job, in the form that `report` takes.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::diagnose {

struct FailedCandidate {
    const planner::Candidate* candidate;
    plan::Finding finding;
};

// The candidates whose faults made the job fall back or fail, best first.
std::vector<FailedCandidate> failed_candidates(const planner::NetworkChoice& choice);

struct DeadNic {
    NodeId node;
    const plan::Interface* interface;
};

// The NICs that the chosen network would have had if their links were up. There must be such a network.
std::vector<DeadNic> dead_nics(const planner::NetworkChoice& choice);

// For a proved choice: says that the job fell back to a worse network, lacks a NIC or may outgrow one, and
// why. Empty for a healthy job. The policy's own warnings are not part of it.
std::string fallback_warning(const planner::NetworkChoice& choice);

// For a failed choice: says why no network works.
std::string failure_message(const planner::NetworkChoice& choice);

// For a path of a proved rail that turns out to be dead when the ranks first use it.
std::string dead_path_message(const planner::NetworkChoice& choice, const plan::FailedProbe& probe,
                              std::size_t rail = 0);

} // namespace moor::diagnose
