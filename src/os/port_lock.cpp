#include "os/port_lock.hpp"

#include "os/host.hpp"
#include "os/random.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

namespace moor::os {
namespace {

bool is_taken(const SocketAddress& bytes, int type)
{
    const auto* address = reinterpret_cast<const sockaddr*>(bytes.data());
    const Descriptor trial(socket(address->sa_family, type | SOCK_CLOEXEC, 0));
    const int reuse = type == SOCK_STREAM; // like the providers, to ignore sockets in TIME_WAIT
    setsockopt(trial.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    return bind(trial.get(), address, bytes.size()) != 0 && (errno == EADDRINUSE || errno == EACCES);
}

} // namespace

PortLocks::PortLocks(const Ports& ranges)
{
    // A large range is searched from a random offset, so that jobs which start together each get consecutive
    // ports. A small range is filled from its start, which leaves no gaps.
    constexpr int small = 256;
    for (const PortRange& range : ranges) {
        const int start = range.size() > small ? random_number() % range.size() : 0;
        searches_.push_back({range, start});
    }
}

std::uint16_t PortLocks::lock_next(const Test& usable)
{
    for (Search& search : searches_) {
        while (search.tried < search.range.size()) {
            const int port = search.range.first + (search.start + search.tried++) % search.range.size();
            Descriptor port_lock = try_lock_name(fmt::format("moor/port/{}", port));
            if (port_lock && usable(port)) {
                locks_.push_back(std::move(port_lock));
                return port;
            }
        }
    }
    return 0;
}

std::vector<std::uint16_t> PortLocks::lock_all(std::size_t count, const Test& usable)
{
    constexpr int tries = 200; // its holder may be stopped, and the ports' own locks suffice for safety
    Descriptor lock = try_lock_name("moor/ports");
    for (int tried = 0; tried < tries && !lock; tried++) {
        usleep(1000);
        lock = try_lock_name("moor/ports");
    }
    std::vector<std::uint16_t> ports;
    while (ports.size() < count) {
        const std::uint16_t port = lock_next(usable);
        if (port == 0) {
            locks_.clear();
            break;
        }
        ports.push_back(port);
    }
    return ports;
}

bool is_port_free(std::uint16_t port, std::span<const IpAddress> addresses)
{
    return std::none_of(addresses.begin(), addresses.end(), [&](const IpAddress& address) {
        return is_taken(address.socket(port), SOCK_STREAM) || is_taken(address.socket(port), SOCK_DGRAM);
    });
}

int count_free_ports(const PortRange& range, int enough)
{
    int free = 0;
    for (int port = range.first; port <= range.last && free < enough; port++) {
        free += is_taken(IpAddress{sizeof(in_addr)}.socket(port), SOCK_STREAM) ? 0 : 1;
    }
    return free;
}

Descriptor listen_in_port_range(const PortRange& range, std::string_view owner, const IpAddress& address)
{
    Descriptor listener;
    if (range.first == 0) {
        listener = listen_on_port(0, address);
    } else {
        PortLocks({range}).lock_next([&](std::uint16_t port) {
            listener = listen_on_port(port, address);
            return static_cast<bool>(listener);
        });
    }
    if (!listener) {
        fail("{} on {} needs one port, and none of {} is free\n  try: a wider range", owner, own_host_name(),
             range.text());
    }
    return listener;
}

Ports parse_port_list(std::string_view text)
{
    Ports ports;
    for (const std::string& part : split(text, ",")) {
        const bool single = part.find('-') == std::string::npos;
        const auto range = PortRange::parse(single ? fmt::format("{0}-{0}", part) : part);
        if (!range) {
            return {};
        }
        ports.push_back(*range);
    }
    return ports;
}

} // namespace moor::os
