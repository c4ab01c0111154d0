// The choice of network as this node would make it among others like it, for moorctl.
#pragma once

#include "planner/network_choice.hpp"

namespace moor::agent {

// Opens trial endpoints, but sends nothing. The program must run `run_prober` when it is given the word
// "prober". The sources' environment is taken to be this process's. It leaves SIGCHLD blocked.
planner::NetworkChoice dry_run_choice(plan::PolicySources sources, const std::string& node_name = "");

} // namespace moor::agent
