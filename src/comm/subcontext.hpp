// The subcontexts of a communicator. They keep the library's own messages apart from the program's.
#pragma once

#include "engine/envelope.hpp"

#include <cstdint>

namespace moor::comm {

enum class Subcontext : std::uint8_t {
    point_to_point,   // the program's messages; in a window's or a file's communicator, the library's
    collective,       // collectives, between ranks of one group
    inter_collective, // collectives, between the two groups of an intercommunicator
    partitioned,      // partitioned communication
};

static_assert(static_cast<std::uint64_t>(Subcontext::partitioned) + 1 == engine::Context::subcontexts);

// `base` is a communicator's own context.
inline engine::Context with_subcontext(const engine::Context& base, Subcontext subcontext)
{
    return base.subcontext(static_cast<std::uint64_t>(subcontext));
}

inline Subcontext subcontext_of(const engine::Context& context)
{
    return static_cast<Subcontext>(context.serial % engine::Context::subcontexts);
}

// The context of the communicator that a message's context belongs to.
inline engine::Context base_context(const engine::Context& context)
{
    return {context.origin, context.serial - context.serial % engine::Context::subcontexts};
}

} // namespace moor::comm
