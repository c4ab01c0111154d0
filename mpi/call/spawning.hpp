// What the rest of the library needs to know about a spawned job's parent.
#pragma once

#include "mpi/object/communicator.hpp"

namespace moor::mpi {

// In a spawned job, meets the group that spawned it. Collective over MPI_COMM_WORLD.
void meet_parent();

// For a communicator that the program gives up. From then on it is not the parent.
void forget_if_parent(const Communicator& comm);

} // namespace moor::mpi
