// The hub of a spawned job. It answers to the agent that started it, over its lifeline.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::hub {

// Serves on the inherited descriptors until the job is over, or that agent lets go.
void run_child_hub(const rpc::HubConfig& brief);

} // namespace moor::hub
