#include "os/tcp_connections.hpp"

#include "os/socket.hpp"
#include "os/sysfs.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <string>

namespace moor::os {
namespace {

std::uint64_t cookie_of(int socket)
{
    return get_socket_option<std::uint64_t>(socket, SO_COOKIE, 0);
}

} // namespace

bool TcpSocket::is_open() const
{
    return cookie_of(descriptor) == cookie;
}

// The shutdown makes it readable. Otherwise an owner that waits for input would not notice.
void TcpSocket::reset() const
{
    const sockaddr nowhere = {AF_UNSPEC, {}};
    [[maybe_unused]] const int result = connect(descriptor, &nowhere, sizeof nowhere);
    shutdown(descriptor, SHUT_RDWR);
}

void TcpSocket::stop_listening() const
{
    shutdown(descriptor, SHUT_RD);
}

TcpCounts TcpSocket::counts() const
{
    tcp_info info = {};
    socklen_t size = sizeof info;
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size);
    int unacked = 0;
    ioctl(descriptor, SIOCOUTQ, &unacked);
    return {.bytes_written = info.tcpi_bytes_acked + unacked,
            .bytes_acked = info.tcpi_bytes_acked,
            .bytes_received = info.tcpi_bytes_received,
            .segments_sent = info.tcpi_data_segs_out,
            .segments_resent = info.tcpi_total_retrans,
            .window_limited = std::chrono::microseconds(info.tcpi_rwnd_limited)};
}

// Unlike getpeername, SO_PEERNAME also answers for a socket that is still connecting, or has been reset.
std::vector<TcpSocket> list_tcp_sockets()
{
    std::vector<TcpSocket> sockets;
    for (const std::string& name : list_folder("/proc/self/fd")) {
        const int descriptor = std::stoi(name);
        if (get_socket_option(descriptor, SO_PROTOCOL, 0) != IPPROTO_TCP) {
            continue;
        }
        TcpSocket& socket = sockets.emplace_back(
            TcpSocket{descriptor, cookie_of(descriptor), SocketAddress(sizeof(sockaddr_in6)), {}});
        socklen_t size = socket.local.size();
        getsockname(descriptor, reinterpret_cast<sockaddr*>(socket.local.data()), &size);
        socket.local.resize(size);
        socket.remote.resize(size);
        if (getsockopt(descriptor, SOL_SOCKET, SO_PEERNAME, socket.remote.data(), &size) != 0) {
            socket.remote.clear();
        }
    }
    return sockets;
}

} // namespace moor::os
