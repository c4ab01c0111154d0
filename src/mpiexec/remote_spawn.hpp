// mpiexec as a helper of MPI_Comm_spawn: it starts a child job on the hosts where the job tree has no agent.
#pragma once

namespace moor::mpiexec {

// Reads its RemoteSpawnConfig from an inherited descriptor. Returns when the child job has ended on those
// hosts.
void run_remote_spawn();

} // namespace moor::mpiexec
