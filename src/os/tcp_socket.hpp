// TCP sockets for the control plane: listening, non-blocking connects, and detecting a dead peer.
#pragma once

#include "os/socket.hpp"
#include "util/clock.hpp"
#include "util/ip_address.hpp"

#include <cstdint>

namespace moor::os {

// Listens at the address, or else on all of the node's. Port 0 lets the kernel choose. Returns no descriptor
// if the port is taken.
Descriptor listen_on_port(std::uint16_t port, const IpAddress& address = {});

// Listens at 127.0.0.1, on any port. Returns no descriptor if the loopback interface is down.
Descriptor listen_on_loopback();

std::uint16_t port_of(const Descriptor& socket);

struct ConnectAttempt {
    Descriptor socket;
    int error = 0; // an errno value, if the attempt failed at once
};

// Starts a non-blocking connect, from `source` if that is given. When the socket becomes writable,
// `connection_error` gives the result. Throws an Error only if no socket can be opened.
ConnectAttempt begin_connecting(const SocketAddress& target, const SocketAddress& source = {});
int connection_error(const Descriptor& socket);

// Sets TCP_NODELAY, and turns on keepalives so that the connection closes if the other node vanishes.
void set_control_options(const Descriptor& socket);

// Sets TCP_USER_TIMEOUT: the connection closes if sent data stays unacknowledged for that long.
// Zero restores the kernel's default.
void set_ack_timeout(int socket, Duration timeout);

// Whether TCP is resending data or probes that the other node's kernel has not acknowledged.
bool is_retransmitting(int socket);

} // namespace moor::os
