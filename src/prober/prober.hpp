// The prober: the only process of the control plane that loads libfabric. It does what its agent asks.
#pragma once

namespace moor::prober {

// Serves on the inherited socket until the agent closes it.
void run_prober();

} // namespace moor::prober
