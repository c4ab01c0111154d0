// The info keys of MPI_Comm_spawn that say where the children run.
#pragma once

#include "rpc/spawn_messages.hpp"

#include <functional>
#include <string>
#include <string_view>

namespace moor::dpm {

// Returns an info key's value without surrounding space, or an empty string if the key is not set.
using InfoLookup = std::function<std::string(std::string_view key)>;

// Adds the placement of the spawn's next program. Throws an Error for a key that cannot be honoured.
void read_placement(const InfoLookup& info, rpc::spawn::SpawnJob& spawn);

} // namespace moor::dpm
