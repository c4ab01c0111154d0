// The --moor- options of srun, sbatch and salloc.
#pragma once

#include "plugins/spank/spank_api.hpp"
#include "rpc/step_config.hpp"

namespace moor::plugin {

// Slurm calls this in every context. In slurmstepd, which is root, the options are stored and not parsed.
void register_options(spank_t spank);

// The user's options, together with the plugin's arguments from plugstack.conf.
rpc::NetworkOptions network_options(int count, char** arguments);

} // namespace moor::plugin
