// mpiexec on behalf of MPI_Comm_spawn: it takes a spawned job to hosts on which its family has no agent.
#pragma once

namespace moor::mpiexec {

// Returns when the job has left those hosts.
void run_envoy();

} // namespace moor::mpiexec
