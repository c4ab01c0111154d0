// The UDP sockets of a rank's signals; see channel/signal.hpp.
#pragma once

#include "os/descriptor.hpp"
#include "util/codec.hpp"
#include "util/ip_address.hpp"

#include <optional>
#include <vector>

namespace moor::runtime {

// Where a process receives signals.
struct SignalAddress {
    std::vector<IpAddress> hosts = {}; // each signal goes to all of them
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(hosts, port); }
};

class SignalSockets {
public:
    // If the port is taken, signals come only through the relay.
    explicit SignalSockets(const SignalAddress& own);

    // Neither blocks. `scope` is the interface for link-local addresses.
    void send(const SignalAddress& to, std::uint32_t scope, const Encoded& signal);
    std::optional<Encoded> receive();

private:
    std::vector<os::Descriptor> receivers_; // one for each address family
    std::vector<os::Descriptor> senders_;
};

} // namespace moor::runtime
