// IP addresses and port ranges.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moor {

// The bytes of a sockaddr_in or a sockaddr_in6.
using SocketAddress = std::vector<std::byte>;

// An IPv4 or IPv6 address with the length of its subnet's prefix, or no address at all.
struct IpAddress {
    std::uint8_t size = 0; // 4, 16, or 0 for none
    std::array<std::byte, 16> bytes = {};
    std::uint8_t prefix = 0;

    // Parses "10.2.0.1", "10.2.0.0/24" or "fd00::1/64".
    static std::optional<IpAddress> parse(std::string_view text);

    // Returns the empty address unless the bytes are a sockaddr_in or a sockaddr_in6.
    static IpAddress from_socket(std::span<const std::byte> socket_address);

    // `scope` is the index of the local interface, which a link-local IPv6 address needs.
    SocketAddress socket(std::uint16_t port, std::uint32_t scope = 0) const;

    std::string host() const;                        // 10.2.0.1
    std::string text() const;                        // 10.2.0.1/24
    std::string with_port(std::uint16_t port) const; // 10.2.0.1:12000, [fd00::1]:12000

    IpAddress subnet() const;
    bool contains(const IpAddress& other) const; // whether `other` is in this address's subnet
    bool is_link_local() const;
    bool is_loopback() const;

    explicit operator bool() const { return size != 0; }
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const IpAddress&, const IpAddress&) = default;

    void check() const;
    void fields(auto& visit)
    {
        visit.all(size, prefix);
        visit.raw(std::span(bytes).first(std::min<std::size_t>(size, bytes.size())));
    }
};

std::uint16_t port_in(std::span<const std::byte> socket_address); // 0 unless it holds an IP address

// Both ends are included.
struct PortRange {
    std::uint16_t first = 0;
    std::uint16_t last = 0;

    // Parses "12000-12999" or "12000:12999".
    static std::optional<PortRange> parse(std::string_view text);

    std::string text() const;
    int size() const { return last - first + 1; }

    friend bool operator==(const PortRange&, const PortRange&) = default;

    void check() const;
    void fields(auto& visit) { visit.all(first, last); }
};

// A list of ports, with consecutive ones stored as a range.
using Ports = std::vector<PortRange>;

void append(Ports& ports, std::uint16_t port);
std::uint16_t port_at(const Ports& ports, int index); // 0 past the end

} // namespace moor
