// Unix sockets in Linux's abstract namespace. A name vanishes with its socket, so a killed job leaves
// nothing.
#pragma once

#include "os/socket.hpp"

#include <sys/types.h>

#include <string_view>
#include <utility>

namespace moor::os {

// Binds a socket to `name`, which acts as a node-wide lock until the socket is closed. Returns no descriptor
// if the name is taken. The caller may go on to listen on the socket.
Descriptor try_lock_name(std::string_view name);

// For a random name. Throws an Error if it is taken.
Descriptor listen_abstract(std::string_view name);

// Returns no descriptor if nobody listens at `name`. Throws an Error if another user does.
Descriptor connect_abstract(std::string_view name);

// Whether a process of this user listens at `name`. It need not accept connections.
bool is_name_held_by_own_user(std::string_view name);

// Returns no descriptor on any failure.
Descriptor try_bind_datagrams(std::string_view name);

// Never blocks, and ignores failures. The process keeps one socket for all these datagrams.
void send_empty_datagram(std::string_view name);

std::pair<Descriptor, Descriptor> socket_pair();

bool peer_is_own_user(const Descriptor& socket);

// The process that opened the other end, or 0 if it is not known.
pid_t peer_pid(int socket);

inline pid_t peer_pid(const Descriptor& socket)
{
    return peer_pid(socket.get());
}

} // namespace moor::os
