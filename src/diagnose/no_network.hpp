// The message for a job that has no network even to probe.
#pragma once

#include "planner/candidates.hpp"

namespace moor::diagnose {

// Names the first cause that applies: a bad setting or an error on a node, no interface that the policy
// allows, no provider that it allows, or else no network that joins all nodes.
std::string no_network_message(const plan::Job& job, const planner::Ranking& ranking);

} // namespace moor::diagnose
