// What Cartesian and graph topologies have in common.
#pragma once

#include "mpi/call/coll/collective.hpp"

namespace moor::mpi {

// Throws unless the communicator has a topology of this kind.
const Topology& topology_of(const Communicator& comm, int kind);

// A new communicator of the first `size` ranks, which is null at the others. Ranks are never reordered.
Ref<Communicator> first_ranks_of(Communicator& comm, Rank size);

void check_member(const char* name, Rank rank, const Communicator& comm);

// Copies as many values as there is room for.
void copy_out(std::span<const int> values, const Array<int>& to, int room);

} // namespace moor::mpi
