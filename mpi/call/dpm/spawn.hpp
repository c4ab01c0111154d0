// The parent communicator of a spawned job, for the calls that start MPI and free communicators.
#pragma once

#include "mpi/object/communicator.hpp"

namespace moor::mpi {

// In a spawned job, connects to the group that spawned it. The first call is collective over the job.
void connect_to_parent();

// Both are for a communicator that the program frees or disconnects. After the first, MPI_Comm_get_parent no
// longer returns it. For the second, see dpm::note_comm_freed.
void forget_if_parent(const Communicator& comm);
void note_comm_freed(const Communicator& comm);

} // namespace moor::mpi
