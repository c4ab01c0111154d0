// Tells a buffer that the program got wrong from a failure of the network.
//
// The kernel and the providers only say that a transfer has failed, and often drop the connection over it.
// So after any failure, and never before, the engine examines the buffers of the transfers under way.
#pragma once

#include "channel/channel.hpp"
#include "engine/request_table.hpp"
#include "engine/runtime_hooks.hpp"

namespace moor::engine {

// Returns only if all the buffers are good.
[[gnu::cold]] void abort_on_bad_buffer(const RequestTable& requests, const channel::Channel& channel,
                                       RuntimeHooks& hooks);

} // namespace moor::engine
