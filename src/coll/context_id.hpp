// How the members of a new communicator come to share a context.
#pragma once

#include "coll/exchange.hpp"

#include <string_view>

namespace moor::coll {

// One rank makes a context and tells all the others, in both groups. No rank finishes before all have begun:
// that is so in every other MPI, and programs use a constructor to keep one phase's messages from the next.
Task allocate_context(Exchange& exchange, engine::Context* context);

// A context in which a group with no communicator of its own can meet. Its members each work it out alone,
// as a 125-bit hash of the arguments, and it equals none that an engine makes. Meetings that share one
// must follow one another.
engine::Context derived_context(const engine::Engine& engine, const comm::Group& group,
                                engine::Context parent, std::string_view purpose);

} // namespace moor::coll
