// `mpiexec --warden`, which stands in for mpiexec on one host. It starts the agent, carries the tasks'
// streams, and leaves nothing of the job behind when the agent or mpiexec has gone.
#pragma once

namespace moor::mpiexec {

// Reads its summons from standard input. Throws an Error if it cannot reach mpiexec.
void run_warden();

} // namespace moor::mpiexec
