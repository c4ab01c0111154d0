// The proxy, which is mpiexec's daemon on one host. It starts the agent and forwards the tasks' standard
// streams. It kills all of the job's processes on the host when the agent or mpiexec has gone.
#pragma once

namespace moor::mpiexec {

// Reads a ProxyConfig from standard input. Throws an Error if it cannot reach mpiexec.
void run_proxy();

} // namespace moor::mpiexec
