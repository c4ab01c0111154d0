// The hub as a process of its own, which is how srun and rank 0 start it.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::hub {

// Serves on the inherited descriptors until the starter has closed its socket and the agents have exited.
void run_hub(const rpc::HubConfig& config);

} // namespace moor::hub
