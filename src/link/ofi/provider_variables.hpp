// Sets the environment variables that the provider table proposes. Providers take these settings in no other
// way. A value that the user has set wins.
#pragma once

#include "plan/providers.hpp"
#include "plan/rail.hpp"

namespace moor::link::ofi {

// Those that do not depend on a rail. Call it before the providers load, when most of them read their
// variables. `peers` is the size of the job.
void propose_load_variables(int peers);

// Those that select the rail's NIC. They replace what was proposed for an earlier rail.
void propose_rail_variables(const plan::Provider& provider, const plan::Rail& rail);

} // namespace moor::link::ofi
