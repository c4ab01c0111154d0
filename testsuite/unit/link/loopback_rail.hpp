// A rail on the loopback interface, at a port that the kernel chooses.
#pragma once

#include "plan/rail.hpp"

#include <netinet/in.h>

#include <span>
#include <string>

namespace moor::unit {

inline plan::Rail loopback_rail(const std::string& provider)
{
    const sockaddr_in any_port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    const auto bytes = std::as_bytes(std::span(&any_port, 1));
    return {provider, "lo", "lo", {bytes.begin(), bytes.end()}};
}

} // namespace moor::unit
