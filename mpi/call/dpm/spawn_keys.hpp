// The info keys of MPI_Comm_spawn that say where the children run.
#pragma once

#include "mpi/object/info.hpp"
#include "rpc/spawn_messages.hpp"

namespace moor::mpi {

// Adds the placement of the spawn's next program. `info` may be null. Throws an Error for a key that cannot
// be honoured.
void read_placement(const Info* info, rpc::spawn::SpawnJob& spawn);

} // namespace moor::mpi
