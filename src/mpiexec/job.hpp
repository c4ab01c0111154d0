// One job under mpiexec, which is its hub: the start, the signals, the deadlines and the exit status.
#pragma once

#include "mpiexec/layout.hpp"

namespace moor::mpiexec {

// Reads this host's names and addresses, and the batch system's variables.
LaunchContext look_around(const Options& options, const os::Environment& environment);

// Gives mpiexec's exit status.
int run_job(const Options& options, Layout layout);

} // namespace moor::mpiexec
