#include "util/ip_address.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstring>

namespace moor {
namespace {

constexpr std::uint8_t size_v4 = sizeof(in_addr);
constexpr std::uint8_t size_v6 = sizeof(in6_addr);

template <class Socket>
SocketAddress bytes_of(const Socket& socket)
{
    const auto bytes = std::as_bytes(std::span(&socket, 1));
    return {bytes.begin(), bytes.end()};
}

} // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text)
{
    const auto slash = text.find('/');
    const std::string host(trim(text.substr(0, slash)));
    const bool v6 = host.find(':') != std::string::npos;

    IpAddress address = {.size = v6 ? size_v6 : size_v4};
    const int bits = address.size * 8;
    const auto prefix = slash == std::string_view::npos ? bits : parse_integer(text.substr(slash + 1));
    if (inet_pton(v6 ? AF_INET6 : AF_INET, host.c_str(), address.bytes.data()) != 1 || !prefix ||
        *prefix < 0 || *prefix > bits) {
        return std::nullopt;
    }
    address.prefix = *prefix;
    return address;
}

IpAddress IpAddress::from_socket(std::span<const std::byte> socket_address)
{
    sa_family_t family = AF_UNSPEC;
    if (socket_address.size() >= sizeof(sockaddr_in)) {
        std::memcpy(&family, socket_address.data(), sizeof family);
    }
    IpAddress address;
    if (family == AF_INET) {
        address.size = size_v4;
        std::memcpy(address.bytes.data(), &socket_address[offsetof(sockaddr_in, sin_addr)], size_v4);
    } else if (family == AF_INET6 && socket_address.size() >= sizeof(sockaddr_in6)) {
        address.size = size_v6;
        std::memcpy(address.bytes.data(), &socket_address[offsetof(sockaddr_in6, sin6_addr)], size_v6);
    }
    address.prefix = address.size * 8;
    return address;
}

SocketAddress IpAddress::socket(std::uint16_t port, std::uint32_t scope) const
{
    if (size == size_v4) {
        sockaddr_in v4 = {};
        v4.sin_family = AF_INET;
        v4.sin_port = htons(port);
        std::memcpy(&v4.sin_addr, bytes.data(), size_v4);
        return bytes_of(v4);
    }
    if (size == size_v6) {
        sockaddr_in6 v6 = {};
        v6.sin6_family = AF_INET6;
        v6.sin6_port = htons(port);
        v6.sin6_scope_id = is_link_local() ? scope : 0;
        std::memcpy(&v6.sin6_addr, bytes.data(), size_v6);
        return bytes_of(v6);
    }
    return {};
}

std::string IpAddress::host() const
{
    char characters[INET6_ADDRSTRLEN] = "";
    if (size != 0) {
        inet_ntop(size == size_v4 ? AF_INET : AF_INET6, bytes.data(), characters, sizeof characters);
    }
    return characters;
}

std::string IpAddress::text() const
{
    return size == 0 ? "" : fmt::format("{}/{}", host(), prefix);
}

std::string IpAddress::with_port(std::uint16_t port) const
{
    return size == size_v6 ? fmt::format("[{}]:{}", host(), port) : fmt::format("{}:{}", host(), port);
}

IpAddress IpAddress::subnet() const
{
    IpAddress result = {.size = size, .prefix = prefix};
    const int whole = prefix / 8;
    std::copy_n(bytes.begin(), whole, result.bytes.begin());
    if (prefix % 8 != 0) {
        result.bytes[whole] = bytes[whole] & (std::byte{0xff} << (8 - prefix % 8));
    }
    return result;
}

bool IpAddress::contains(const IpAddress& other) const
{
    return size != 0 && subnet() == IpAddress{other.size, other.bytes, prefix}.subnet();
}

bool IpAddress::is_link_local() const
{
    const auto leading = std::to_integer<int>(bytes[0]) << 8 | std::to_integer<int>(bytes[1]);
    return size == size_v4 ? leading == 0xa9fe : leading >> 6 == 0xfe80 >> 6; // 169.254/16, fe80::/10
}

bool IpAddress::is_loopback() const
{
    return size == size_v4 ? bytes[0] == std::byte{IN_LOOPBACKNET}
                           : std::memcmp(bytes.data(), &in6addr_loopback, size_v6) == 0;
}

void IpAddress::check() const
{
    if ((size != 0 && size != size_v4 && size != size_v6) || prefix > size * 8) {
        fail("an IP address cannot have {} bytes and a prefix of {}", size, prefix);
    }
}

std::uint16_t port_in(std::span<const std::byte> socket_address)
{
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    in_port_t port = 0;
    if (IpAddress::from_socket(socket_address)) {
        std::memcpy(&port, &socket_address[offsetof(sockaddr_in, sin_port)], sizeof port);
    }
    return ntohs(port);
}

std::optional<PortRange> PortRange::parse(std::string_view text)
{
    const auto separator = text.find_first_of("-:");
    const auto first = parse_integer(text.substr(0, separator));
    const auto last = separator == std::string_view::npos ? first : parse_integer(text.substr(separator + 1));
    if (!first || !last || *first < 1 || *first > *last || *last > UINT16_MAX) {
        return std::nullopt;
    }
    return PortRange{static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
}

std::string PortRange::text() const
{
    return fmt::format("{}-{}", first, last);
}

void PortRange::check() const
{
    if (first > last) {
        fail("the port range {} runs backwards", text());
    }
}

void append(Ports& ports, std::uint16_t port)
{
    if (!ports.empty() && ports.back().last + 1 == port) {
        ports.back().last = port;
    } else {
        ports.push_back({port, port});
    }
}

std::uint16_t port_at(const Ports& ports, int index)
{
    for (const PortRange& range : ports) {
        if (index < range.size()) {
            return range.first + index;
        }
        index -= range.size();
    }
    return 0;
}

} // namespace moor
