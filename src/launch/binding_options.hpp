// The values of -bind-to and -map-by, in the spellings of Hydra and Open MPI.
#pragma once

#include "launch/options.hpp"

namespace moor::launch {

// Both throw an Error that lists what they take.
void read_bind_to(std::string_view text, Options& options);
void read_map_by(std::string_view text, Options& options, Segment& segment);

} // namespace moor::launch
