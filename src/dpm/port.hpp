// The two ends of an MPI port, where the roots of two separately started jobs first meet. No call blocks.
//
// Both ends authenticate with the password in the port's name, and then exchange three messages:
//
//   message          from        the listener's state for that client afterwards
//   Kind::hello      connector   queued
//   Kind::admitted   listener    admitted
//   Kind::admitted   connector   confirmed
//
// The confirmation is needed because a connector may have dialled several routes, or may have given up.
#pragma once

#include "dpm/port_name.hpp"
#include "os/descriptor.hpp"
#include "plan/policy.hpp"
#include "rpc/connection.hpp"
#include "rpc/dialer.hpp"
#include "util/clock.hpp"

#include <list>
#include <optional>

namespace moor::dpm {

class PortListener {
public:
    explicit PortListener(const plan::Policy& policy);

    const PortName& name() const { return name_; }

    // Advances all handshakes. Returns the next client that has confirmed, if there is one.
    std::optional<rpc::Connection> poll();

private:
    struct Client {
        enum class State { authenticating, queued, admitted, confirmed, dropped };

        rpc::Connection connection;
        Duration deadline; // a value of `time_polled_`; it does not apply while the client is queued
        State state = State::authenticating;
    };

    void accept_clients();
    void poll_client(Client& client) const;

    PortName name_;
    os::Descriptor unix_socket_;
    os::Descriptor tcp_socket_;
    std::list<Client> clients_;
    Duration time_polled_ = {}; // the clock for deadlines: handshakes advance only during MPI_Comm_accept
    Instant last_poll_ = Clock::now();
};

class PortConnector {
public:
    explicit PortConnector(const PortName& name);

    // Returns the connection once the listener has admitted it. Throws an Error when every route has failed.
    std::optional<rpc::Connection> poll();

private:
    Instant connect_deadline_;
    rpc::Dialer dialer_;
};

} // namespace moor::dpm
