// The choice of network as this node would make it among others like it, for moorctl.
#pragma once

#include "plan/choice.hpp"

namespace moor::agent {

// Opens trial endpoints, but sends nothing. The program must run `run_prober` when it is given the word
// "prober". The sources' environment is taken to be this process's. It leaves SIGCHLD blocked.
plan::Choice rehearse_choice(plan::PolicySources sources, const std::string& node_name = "");

// Where the launcher of this process is, if it says so.
std::vector<plan::IpAddress> launcher_addresses();

} // namespace moor::agent
