// The prober: the only process of the control plane that loads libfabric. It does what its agent asks.
#pragma once

#include "boot/messages.hpp"

namespace moor::agent {

// Serves on the inherited socket until the agent closes it.
void run_prober();

// With all the further time that a path can earn by showing signs of life.
Duration longest_probe(const boot::Probe& probe);

} // namespace moor::agent
