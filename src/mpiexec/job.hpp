// Runs one job under mpiexec, which is also the job's hub: the start, signals, deadlines and the exit status.
#pragma once

#include "mpiexec/layout.hpp"

namespace moor::mpiexec {

// Reads this host's names and addresses, and the batch system's variables.
LaunchContext read_launch_context(const Options& options, const os::Environment& environment);

// Returns mpiexec's exit status.
int run_job(const Options& options, Layout layout);

} // namespace moor::mpiexec
