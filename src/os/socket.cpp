#include "os/socket.hpp"

#include "util/error.hpp"

#include <fcntl.h>

#include <climits>

namespace moor::os {

Descriptor open_stream_socket(int family, int flags)
{
    Descriptor opened(socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    if (!opened && errno != EAFNOSUPPORT) {
        fail_system("cannot open a socket (see ulimit -n)");
    }
    return opened;
}

void start_listening(const Descriptor& socket)
{
    if (fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0 || listen(socket.get(), INT_MAX) != 0) {
        fail_system("cannot listen on a socket");
    }
}

Descriptor accept_connection(const Descriptor& listener)
{
    return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

bool is_unix_socket(const Descriptor& socket)
{
    return get_socket_option(socket.get(), SO_DOMAIN, 0) == AF_UNIX;
}

} // namespace moor::os
