// A dry run for moorctl: chooses the network for a job on nodes that are all like this one.
#pragma once

#include "planner/network_choice.hpp"
#include "survey/snapshot.hpp"

namespace moor::agent {

// Opens trial endpoints, but sends nothing. The calling program must call `run_prober` when it is run with
// the argument "prober". This process's environment replaces the one in `sources`. SIGCHLD is left blocked.
// `snapshot`, if it is given, gets what the probers have found.
planner::NetworkChoice dry_run_choice(plan::PolicySources sources, const std::string& node_name = "",
                                      survey::NodeSnapshot* snapshot = nullptr);

} // namespace moor::agent
