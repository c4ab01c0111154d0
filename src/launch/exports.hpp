// Which of mpiexec's variables reach the ranks.
#pragma once

#include "boot/process.hpp"

namespace moor::launch {

// Those that pass even with -genvnone or -genvlist: the login's, Moor's and the batch system's.
boot::Environment basic_variables(boot::Environment environment);

// For the wardens' srun, which would otherwise take some for options, and not start one task on each node
// with all that the job has there.
boot::Environment for_srun(boot::Environment environment);

// What the tasks on another host get. srun has brought mpiexec's variables itself, and has fitted some to
// the node; over ssh they win against the host's, apart from those that describe a login.
boot::Environment merge_exports(boot::Environment of_host, const boot::Environment& exported, bool by_srun);

} // namespace moor::launch
