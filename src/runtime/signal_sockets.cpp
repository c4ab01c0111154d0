#include "runtime/signal_sockets.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace moor::runtime {
namespace {

// Enough for the longest fabric address on every rail.
constexpr std::size_t max_signal_size = 10'000;

os::Descriptor open_socket(std::size_t address_size)
{
    const int family = address_size == sizeof(in_addr) ? AF_INET : AF_INET6;
    return os::Descriptor(socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

const sockaddr* as_sockaddr(const SocketAddress& address)
{
    return reinterpret_cast<const sockaddr*>(address.data());
}

} // namespace

// It listens on all addresses, since a NIC may be down now, and be the only one that works later.
SignalSockets::SignalSockets(const SignalAddress& own)
{
    for (const std::uint8_t size : {sizeof(in_addr), sizeof(in6_addr)}) {
        if (std::ranges::count(own.hosts, size, &IpAddress::size) == 0) {
            continue;
        }
        os::Descriptor receiver = open_socket(size);
        const int yes = 1;
        if (size == sizeof(in6_addr)) {
            setsockopt(receiver.get(), IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof yes);
        }
        const SocketAddress any = IpAddress{size}.socket(own.port);
        if (bind(receiver.get(), as_sockaddr(any), any.size()) == 0) {
            receivers_.push_back(std::move(receiver));
        }
    }
}

// Each of a peer's addresses has its own socket. Datagrams that wait for a dead network fill their socket's
// buffer, and must not hold up the others.
void SignalSockets::send(const SignalAddress& to, std::uint32_t scope, const Encoded& signal)
{
    senders_.resize(std::max(senders_.size(), 2 * to.hosts.size()));
    for (std::size_t index = 0; index < to.hosts.size(); index++) {
        const IpAddress& host = to.hosts[index];
        os::Descriptor& sender = senders_[2 * index + (host.size == sizeof(in_addr) ? 0 : 1)];
        if (!sender) {
            sender = open_socket(host.size);
        }
        const SocketAddress target = host.socket(to.port, scope);
        sendto(sender.get(), signal.data(), signal.size(), 0, as_sockaddr(target), target.size());
    }
}

std::optional<Encoded> SignalSockets::receive()
{
    std::array<std::byte, max_signal_size> buffer; // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (const os::Descriptor& receiver : receivers_) {
        if (const ssize_t size = recv(receiver.get(), buffer.data(), buffer.size(), 0); size >= 0) {
            return Encoded(buffer.begin(), buffer.begin() + size);
        }
    }
    return std::nullopt;
}

} // namespace moor::runtime
