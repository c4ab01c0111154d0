#include "os/port_lock.hpp"

#include "os/socket.hpp"
#include "rpc/step_config.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

#include <sys/socket.h>

namespace moor::os {
namespace {

bool is_taken(const plan::FabricAddress& bytes, int type)
{
    const auto* address = reinterpret_cast<const sockaddr*>(bytes.data());
    const Descriptor trial(socket(address->sa_family, type | SOCK_CLOEXEC, 0));
    const int reuse = type == SOCK_STREAM; // as the providers do, to pass over connections that linger
    setsockopt(trial.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    return bind(trial.get(), address, bytes.size()) != 0 && (errno == EADDRINUSE || errno == EACCES);
}

} // namespace

PortLocks::PortLocks(const Ports& ranges)
{
    // Jobs that start together begin far apart, so that each gets consecutive ports. A small range is
    // filled from its start, which leaves no gaps.
    constexpr int small = 256;
    for (const PortRange& range : ranges) {
        const int start = range.size() > small ? rpc::random_number() % range.size() : 0;
        searches_.push_back({range, start});
    }
}

std::uint16_t PortLocks::lock_next(const Test& usable)
{
    for (Search& search : searches_) {
        while (search.tried < search.range.size()) {
            const int port = search.range.first + (search.start + search.tried++) % search.range.size();
            Descriptor claim = try_lock_name(fmt::format("moor/port/{}", port));
            if (claim && usable(port)) {
                claims_.push_back(std::move(claim));
                return port;
            }
        }
    }
    return 0;
}

std::vector<std::uint16_t> PortLocks::lock_all(std::size_t count, const Test& usable)
{
    constexpr int tries = 200; // the holder may be stopped, and the claims are safe without the lock
    Descriptor lock = try_lock_name("moor/ports");
    for (int tried = 0; tried < tries && !lock; tried++) {
        usleep(1000);
        lock = try_lock_name("moor/ports");
    }
    std::vector<std::uint16_t> ports;
    while (ports.size() < count) {
        const std::uint16_t port = lock_next(usable);
        if (port == 0) {
            claims_.clear();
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
