// The hub of a spawned job. It reaches the root hub through the agent that started it.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::hub {

// Serves on the inherited descriptors until the job is over, or that agent closes its socket.
void run_child_hub(const rpc::HubConfig& config);

} // namespace moor::hub
