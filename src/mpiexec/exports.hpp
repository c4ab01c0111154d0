// Which of mpiexec's variables reach the ranks.
#pragma once

#include "os/process.hpp"

namespace moor::mpiexec {

// Those that pass even with -genvnone or -genvlist: the login's, Moor's and the batch system's.
os::Environment basic_variables(os::Environment environment);

// For the wardens' srun, which would otherwise take some for options, and not start one task on each node
// with all that the job has there.
os::Environment for_srun(os::Environment environment);

// What the tasks on another host get. srun has brought mpiexec's variables itself, and has fitted some to
// the node; over ssh they win against the host's, apart from those that describe a login.
os::Environment merge_exports(os::Environment of_host, const os::Environment& exported, bool by_srun);

} // namespace moor::mpiexec
