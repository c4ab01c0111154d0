// An MPI port: where the leaders of two separately started jobs first meet.
//
// Its name holds a password, which both ends prove in the handshake. The caller then says hello, the owner
// admits it, and the caller confirms, since it may have knocked by several routes, or have given up
// meanwhile. No call here blocks.
#pragma once

#include "rpc/connection.hpp"
#include "rpc/step_config.hpp"
#include "util/clock.hpp"

#include <list>

namespace moor::dpm {

struct PortName {
    static constexpr std::size_t longest = 255;

    std::uint64_t id = 0;
    rpc::Password password = {};
    std::uint16_t port = 0; // 0 if only its own node can reach it
    std::vector<IpAddress> addresses = {};

    // Ignores surrounding space, and letter case. Nothing for any other text.
    static std::optional<PortName> parse(std::string_view text);

    std::string text() const; // with as many addresses as fit
    std::string socket() const;
    rpc::Secret secret() const { return {password, rpc::Purpose::mpi_port}; }
};

class PortListener {
public:
    explicit PortListener(const plan::Policy& policy);

    const PortName& name() const { return name_; }

    // The next caller that has proved itself, if there is one yet.
    std::optional<rpc::Connection> admit();

private:
    struct Guest {
        rpc::Connection connection;
        Duration deadline; // by `attended_`; it does not run while the guest waits for its turn
        enum class State { stranger, waiting, answered, confirmed, dropped } state = State::stranger;
    };

    void accept_guests();
    void hear(Guest& guest) const;

    PortName name_;
    os::Descriptor local_;
    os::Descriptor remote_;
    std::list<Guest> guests_;
    Duration attended_ = {}; // the time spent in accepting, since a handshake stands still between accepts
    Instant last_attended_ = Clock::now();
};

class PortConnector {
public:
    explicit PortConnector(PortName name);

    // The connection, once the owner has answered. Throws an Error when no route is left.
    std::optional<rpc::Connection> advance();

private:
    struct Route {
        std::string name;
        std::string outcome = "no answer";
        os::Descriptor dialling = {};
        std::optional<rpc::Connection> connection = {};
    };

    void knock(Route& route, os::Descriptor socket) const;
    void follow_dialling(Route& route) const;
    bool is_answered(Route& route) const;

    PortName name_;
    Instant dialling_deadline_;
    std::list<Route> routes_;
};

} // namespace moor::dpm
