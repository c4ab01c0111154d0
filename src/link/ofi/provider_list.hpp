// libfabric's list of providers and NICs, as the plain data that the planner takes.
#pragma once

#include "plan/inventory.hpp"

namespace moor::link::ofi {

// This runs every provider's code in the calling process.
std::vector<plan::ProviderEntry> list_providers();

} // namespace moor::link::ofi
