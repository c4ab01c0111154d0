// Ports for one job's listeners, claimed so that no other job on the node takes the same.
//
// A node needs one port for each rank and one for its agent's probes. The hub takes one more where it runs.
// A claim is a lock that all of Moor's jobs respect, whoever runs them, and it ends with its holder. Other
// programs know nothing of it, so a rank whose port is taken after all asks for another.
#pragma once

#include "os/descriptor.hpp"
#include "util/ip_address.hpp"

#include <functional>

namespace moor::os {

// Where a job with no range of its own listens: below the ports that Linux gives to outgoing connections.
constexpr PortRange default_ports = {20000, 32767};

class PortLocks {
public:
    // The ranges are used in order.
    explicit PortLocks(const Ports& ranges);

    using Test = std::function<bool(std::uint16_t)>;

    // Claims the next port that is `usable`. Gives 0 if there is none.
    std::uint16_t lock_next(const Test& usable);

    // Claims that many, or else keeps no port at all and gives the ones that it could have had. Jobs take
    // turns at this, so that two cannot each get half of what one needs.
    std::vector<std::uint16_t> lock_all(std::size_t count, const Test& usable);

private:
    struct Search {
        PortRange range;
        int start = 0;
        int tried = 0;
    };

    std::vector<Search> searches_;
    std::vector<Descriptor> claims_;
};

// Whether both a TCP listener and a UDP socket could have that port on each of the addresses.
bool is_port_free(std::uint16_t port, std::span<const IpAddress> addresses);

// Reads a list such as Slurm's "12000-12002,12007". Anything else gives no ports.
Ports parse_port_list(std::string_view text);

} // namespace moor::os
