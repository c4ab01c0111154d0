// What the rest of the library needs to know about a spawned job's parent.
#pragma once

#include "mpi/object/communicator.hpp"

namespace moor::mpi {

// In a spawned job, meets the group that spawned it. The first call is collective over the job.
void connect_to_parent();

// For a communicator that the program gives up. From then on it is not the parent.
void forget_if_parent(const Communicator& comm);

// For the same. The job at its other end may be about to exit, and the next spawn may want its slots.
void note_release(const Communicator& comm);

} // namespace moor::mpi
