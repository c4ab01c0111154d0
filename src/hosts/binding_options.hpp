// The values of -bind-to and -map-by, in the spellings of Hydra and Open MPI.
#pragma once

#include "mpiexec/options.hpp"

namespace moor::hosts {

// Both throw an Error that lists what they take.
void read_bind_to(std::string_view text, mpiexec::Options& options);
void read_map_by(std::string_view text, mpiexec::Options& options, mpiexec::AppContext& segment);

} // namespace moor::hosts
