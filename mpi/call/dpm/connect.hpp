// The wire-up of groups that span jobs, for MPI_Intercomm_create.
#pragma once

#include "dpm/wireup.hpp"
#include "mpi/call/coll/collective.hpp"

namespace moor::mpi {

// dpm::connect_groups with MPI's error classes. An error that has no class of its own gets `error_class`.
comm::Comm connect_groups(comm::Comm& local, Rank leader, const dpm::LeaderExchange& exchange,
                          int error_class);

} // namespace moor::mpi
