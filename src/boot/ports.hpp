// Ports for one job's listeners, claimed so that no other job on the node takes the same.
//
// A node needs one port for each rank and one for its agent's probes. The hub takes one more where it runs.
// A claim is a lock that all of Moor's jobs respect, whoever runs them, and it ends with its holder. Other
// programs know nothing of it, so a rank whose port is taken after all asks for another.
#pragma once

#include "base/descriptor.hpp"
#include "plan/address.hpp"

#include <functional>

namespace moor::boot {

// Where a job with no range of its own listens: below the ports that Linux gives to outgoing connections.
constexpr plan::PortRange default_ports = {20000, 32767};

class PortClaims {
public:
    // The ranges are used in order.
    explicit PortClaims(const plan::Ports& ranges);

    using Test = std::function<bool(std::uint16_t)>;

    // Claims the next port that is `usable`. Gives 0 if there is none.
    std::uint16_t claim(const Test& usable);

    // Claims that many, or else keeps no port at all and gives the ones that it could have had. Jobs take
    // turns at this, so that two cannot each get half of what one needs.
    std::vector<std::uint16_t> claim_all(std::size_t count, const Test& usable);

private:
    struct Search {
        plan::PortRange range;
        int start = 0;
        int tried = 0;
    };

    std::vector<Search> searches_;
    std::vector<Descriptor> claims_;
};

// Whether both a TCP listener and a UDP socket could have that port on each of the addresses.
bool is_free(std::uint16_t port, std::span<const plan::IpAddress> addresses);

// Reads a list such as Slurm's "12000-12002,12007". Anything else gives no ports.
plan::Ports parse_port_list(std::string_view text);

} // namespace moor::boot
