// The hub as a process of its own, which is how srun and rank 0 start it.
#pragma once

#include "boot/step.hpp"

namespace moor::boot {

// Serves on the inherited descriptors until the starter has let go and the agents have gone.
void run_hub(const HubBrief& brief);

} // namespace moor::boot
