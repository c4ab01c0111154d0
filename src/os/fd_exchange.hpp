// Passes a file descriptor, usually a memfd, to other processes of the node over Unix sockets (SCM_RIGHTS).
//
// No call here blocks, so the callers must order sending before receiving, as with a barrier.
//
//     pull   each receiver connects; the owner calls serve_fd; each receiver calls receive_fd
//     push   the owner connects to each receiver and calls send_fd; each receiver calls accept_fd
#pragma once

#include "os/descriptor.hpp"

#include <sys/types.h>

#include <cstddef>
#include <span>

namespace moor::os {

// A receiver that has gone is no error.
void send_fd(const Descriptor& socket, const Descriptor& file);

// Returns no descriptor if nothing has been sent. Throws an Error if this process has too many files open.
Descriptor receive_fd(const Descriptor& socket);

// Accepts all waiting connections, and sends `file` on those from this user. With no file it only closes
// them.
void serve_fd(const Descriptor& listener, const Descriptor& file);

// Accepts the next connection from this user, and returns the descriptor that was sent on it. Returns none,
// and sets errno, if no connection can be accepted. Throws an Error if the connection brings no descriptor.
Descriptor accept_fd(const Descriptor& listener);

// sendmsg and recvmsg for a stream in which some bytes carry a descriptor. `file` may be empty.
ssize_t send_with_fd(int socket, std::span<const std::byte> bytes, const Descriptor& file);
ssize_t receive_with_fd(int socket, std::span<std::byte> bytes, Descriptor& file);

// For a message that has arrived without its descriptor. The kernel drops one that the receiver has no room
// for.
[[noreturn]] void fail_for_dropped_fd();

} // namespace moor::os
