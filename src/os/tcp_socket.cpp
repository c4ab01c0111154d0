#include "os/tcp_socket.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace moor::os {
namespace {

void set_socket_option(const Descriptor& socket, int level, int name, int value)
{
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

const sockaddr* as_sockaddr(const SocketAddress& address)
{
    return reinterpret_cast<const sockaddr*>(address.data());
}

Descriptor bind_and_listen(Descriptor listener, const SocketAddress& address)
{
    if (bind(listener.get(), as_sockaddr(address), address.size()) != 0 ||
        listen(listener.get(), INT_MAX) != 0) {
        return {};
    }
    return listener;
}

} // namespace

Descriptor listen_on_port(std::uint16_t port, const IpAddress& address)
{
    IpAddress local = address ? address : IpAddress{sizeof(in6_addr)};
    Descriptor listener =
        local.size == sizeof(in6_addr) ? open_stream_socket(AF_INET6, SOCK_NONBLOCK) : Descriptor();
    if (listener) {
        set_socket_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        local.size = sizeof(in_addr);
        listener = open_stream_socket(AF_INET, SOCK_NONBLOCK);
    }
    set_socket_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    return bind_and_listen(std::move(listener), local.socket(port));
}

Descriptor listen_on_loopback()
{
    return bind_and_listen(open_stream_socket(AF_INET, SOCK_NONBLOCK),
                           IpAddress::parse("127.0.0.1")->socket(0));
}

std::uint16_t port_of(const Descriptor& socket)
{
    sockaddr_in6 address = {}; // a sockaddr_in has its port at the same offset
    socklen_t size = sizeof address;
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin6_port);
}

ConnectAttempt begin_connecting(const SocketAddress& target, const SocketAddress& source)
{
    Descriptor socket = open_stream_socket(as_sockaddr(target)->sa_family, SOCK_NONBLOCK);
    if (!socket) {
        return {{}, EAFNOSUPPORT};
    }
    const bool bound = source.empty() || bind(socket.get(), as_sockaddr(source), source.size()) == 0;
    if (!bound || (connect(socket.get(), as_sockaddr(target), target.size()) != 0 && errno != EINPROGRESS)) {
        return {{}, errno};
    }
    return {std::move(socket)};
}

int connection_error(const Descriptor& socket)
{
    return get_socket_option(socket.get(), SO_ERROR, 0);
}

void set_control_options(const Descriptor& socket)
{
    set_socket_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);

    // The kernel answers keepalives even for a stopped process. These values add up to five minutes, which is
    // also how long Slurm waits for a silent node.
    set_socket_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 120);
    set_socket_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 20);
    set_socket_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
}

void set_ack_timeout(int socket, Duration timeout)
{
    const unsigned milliseconds = std::min<std::int64_t>(timeout / std::chrono::milliseconds(1), INT32_MAX);
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

bool is_retransmitting(int socket)
{
    tcp_info state = {};
    socklen_t size = sizeof state;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size);
    return state.tcpi_retransmits > 0 || state.tcpi_probes > 1;
}

} // namespace moor::os
