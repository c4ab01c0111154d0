// The info keys of MPI_Comm_spawn that say where the children run.
#pragma once

#include "boot/family_messages.hpp"
#include "mpi/object/info.hpp"

namespace moor::mpi {

// Adds the placement of the spawn's next program. `info` may be null. Throws an Error for a key that cannot
// be honoured.
void read_placement(const Info* info, boot::post::Spawn& spawn);

} // namespace moor::mpi
