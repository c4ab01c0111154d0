// Creates the pipe or pty through which a task's output reaches mpiexec or its proxy.
#pragma once

#include "os/descriptor.hpp"
#include "rpc/messages.hpp"

namespace moor::agent {

// Returns the write end, and sends the read end to the agent's parent. A pty keeps the task's stdio
// line-buffered. If none can be opened, a pipe is used instead.
os::Descriptor open_output_stream(const rpc::OutputStream& stream, bool as_terminal);

} // namespace moor::agent
