// How much room a job has been given.
#pragma once

#include "base/ids.hpp"
#include "boot/process.hpp"

namespace moor::boot {

// Reads one of Slurm's counts for each node, in which "4(x2),1" is 4, 4 and 1. Anything else gives none.
std::vector<Rank> parse_node_counts(std::string_view text);

// MPI_UNIVERSE_SIZE where the launcher does not say: the tasks that fit into the Slurm allocation.
// Outside one, it is the CPUs that this process may use. It is never less than `size`.
Rank default_universe(const Environment& environment, Rank size);

} // namespace moor::boot
