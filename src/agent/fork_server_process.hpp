// The fork server itself. See fork_server.hpp.
#pragma once

namespace moor::agent {

// Serves the agent at rpc::fork_server_socket. When that closes, it kills all its descendants and returns.
void run_fork_server();

} // namespace moor::agent
