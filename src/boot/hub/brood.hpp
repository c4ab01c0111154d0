// The hub of a spawned job. It answers to the agent that started it, over its lifeline.
#pragma once

#include "boot/step.hpp"

namespace moor::boot {

// Serves on the inherited descriptors until the job is over, or that agent lets go.
void run_brood_hub(const HubBrief& brief);

} // namespace moor::boot
