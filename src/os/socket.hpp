// Operations common to Unix and TCP stream sockets. See unix_socket.hpp and tcp_socket.hpp for the rest.
#pragma once

#include "os/descriptor.hpp"

#include <sys/socket.h>

namespace moor::os {

// Returns no descriptor if the kernel lacks the address family. Throws an Error for any other failure.
Descriptor open_stream_socket(int family, int flags = 0);

// Also makes the socket non-blocking.
void start_listening(const Descriptor& socket);

// Accepts the next connection. Returns no descriptor, and sets errno, if none is waiting or accept fails.
Descriptor accept_connection(const Descriptor& listener);

bool is_unix_socket(const Descriptor& socket);

// Reads a SOL_SOCKET option. Returns `fallback` on failure.
template <class Value>
Value get_socket_option(int socket, int name, Value fallback)
{
    socklen_t size = sizeof fallback;
    getsockopt(socket, SOL_SOCKET, name, &fallback, &size);
    return fallback;
}

} // namespace moor::os
