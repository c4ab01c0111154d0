// Reserves TCP and UDP ports for a job, so that no other job on the node takes the same ones.
//
// A node needs one port for each rank and one for its agent's probes. The hub's node needs one more. A lock
// is an abstract socket named after the port. All Moor jobs respect it, whoever runs them, and it ends with
// its holder. Other programs ignore it, so a rank that finds its port taken asks for another.
#pragma once

#include "os/descriptor.hpp"
#include "util/ip_address.hpp"

#include <functional>

namespace moor::os {

// The ports of a job that has no range of its own. They lie below Linux's ephemeral ports.
constexpr PortRange default_ports = {20000, 32767};

class PortLocks {
public:
    // The ranges are used in order.
    explicit PortLocks(const Ports& ranges);

    using Test = std::function<bool(std::uint16_t)>;

    // Locks the next port that is `usable`. Returns 0 if there is none.
    std::uint16_t lock_next(const Test& usable);

    // Locks `count` ports. If there are too few, it releases all of its locks and returns the ports that it
    // could have had. A node-wide lock serializes these calls, so that two jobs cannot each get half of what
    // they need.
    std::vector<std::uint16_t> lock_all(std::size_t count, const Test& usable);

private:
    struct Search {
        PortRange range;
        int start = 0;
        int tried = 0;
    };

    std::vector<Search> searches_;
    std::vector<Descriptor> locks_;
};

// Whether both a TCP and a UDP socket could bind that port on each of the addresses.
bool is_port_free(std::uint16_t port, std::span<const IpAddress> addresses);

// How many TCP ports of the range nobody listens on, up to `enough`. Counting takes none of them.
int count_free_ports(const PortRange& range, int enough);

// Listens on a free port of the range. A range that starts at port 0 lets the kernel choose. If no port is
// free, it throws an Error that names the `owner`.
Descriptor listen_in_port_range(const PortRange& range, std::string_view owner = "the job's hub",
                                const IpAddress& address = {});

// Parses a list such as Slurm's "12000-12002,12007". Returns no ports for any other text.
Ports parse_port_list(std::string_view text);

} // namespace moor::os
