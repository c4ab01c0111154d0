// The prober: the only process of the control plane that loads libfabric. On its agent's requests it lists
// providers, opens trial endpoints and probes paths.
#pragma once

namespace moor::prober {

// Serves on the inherited socket until the agent closes it.
void run_prober();

} // namespace moor::prober
