// The name of an MPI port: "moor/<id and password>/<TCP port>/<address>/...". The password makes it a secret.
#pragma once

#include "rpc/handshake.hpp"
#include "util/ip_address.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::dpm {

struct PortName {
    static constexpr std::size_t longest = 255;

    std::uint64_t id = 0;
    rpc::Password password = {};
    std::uint16_t port = 0; // TCP; 0 if only its own node can reach it
    std::vector<IpAddress> addresses = {};

    // Both ignore surrounding space and letter case. For invalid text, the second throws an Error.
    static std::optional<PortName> parse(std::string_view text);
    static PortName parse_or_fail(std::string_view text);

    std::string text() const;   // with as many addresses as fit
    std::string socket() const; // the abstract name of its Unix socket
    rpc::Secret secret() const { return {password, rpc::Purpose::mpi_port}; }
};

} // namespace moor::dpm
