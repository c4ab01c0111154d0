// Choosing the context of a new communicator.
#pragma once

#include "coll/exchange.hpp"

#include <string_view>

namespace moor::coll {

// One rank creates a context and distributes it to all ranks, in both groups of an intercommunicator. No rank
// finishes before all have entered. Other MPIs synchronize here too, and programs rely on that to keep the
// messages of two phases apart.
Task allocate_context(Exchange& exchange, engine::Context* context);

// A temporary context for a group that has no communicator yet. Each member computes it locally, as a 125-bit
// hash of the arguments, and it never equals a context that an engine creates. Two operations that derive the
// same context must not overlap in time.
engine::Context derived_context(const engine::Engine& engine, const comm::Group& group,
                                engine::Context parent, std::string_view purpose);

} // namespace moor::coll
