// Decides which of mpiexec's environment variables reach the ranks.
#pragma once

#include "os/process.hpp"

namespace moor::mpiexec {

// The variables that are exported even with -genvnone or -genvlist: the login's, Moor's and the batch
// system's.
os::Environment basic_variables(os::Environment environment);

// The environment for the srun that starts proxies. It lacks the variables that srun would take as options,
// since srun must start exactly one task on each node, with all of the job's resources there.
os::Environment srun_environment(os::Environment environment);

// The environment for the tasks on another host. Under srun the host's values win, because srun has already
// exported mpiexec's variables and adapted some to the node. Under ssh the exported values win, except for
// those that describe a login.
os::Environment merge_exports(os::Environment host_environment, const os::Environment& exported,
                              bool by_srun);

} // namespace moor::mpiexec
