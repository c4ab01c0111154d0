// What Moor asks of libfabric's providers, and which of their answers it takes.
#pragma once

#include "link/ofi/handles.hpp"
#include "plan/providers.hpp"
#include "plan/rail.hpp"

namespace moor::link::ofi {

// Returns fi_getinfo's list of the providers and NICs that meet Moor's needs, or null if there is none.
Info query_providers();

// Finds the rail's entry, with as many of the optional capabilities in the provider's row as it grants:
// FI_RMA, FI_ATOMIC and FI_MULTI_RECV. Returns 0, or libfabric's negative error.
int find_info(const plan::Rail& rail, const plan::Provider& provider, Info& found);

// The same entry as `plain`, which find_info has found, with FI_HMEM as well. Null if the provider has none,
// or if it would treat host memory differently.
Info find_gpu_info(const plan::Rail& rail, const plan::Provider& provider, const fi_info& plain);

} // namespace moor::link::ofi
