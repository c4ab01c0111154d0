// Connects to a server that has several addresses, and authenticates. It needs no event loop.
//
// The dialer tries the server's Unix socket first, and otherwise its TCP addresses, by default all at once so
// that a silent route delays no other. On each route it runs the handshake, sends `hello`, and waits for
// Kind::admitted. The first route to be admitted wins. No name is resolved, and no call blocks.
#pragma once

#include "rpc/connection.hpp"
#include "util/ip_address.hpp"

#include <list>
#include <optional>
#include <string>
#include <vector>

namespace moor::rpc {

class Dialer {
public:
    struct Server {
        std::string unix_socket; // an abstract name
        std::vector<IpAddress> addresses;
        std::uint16_t port = 0;
        Secret secret;
        bool is_dialled_in_turn =
            false; // an address waits for `dial_next`, or until all before it have failed
    };

    // `closed_outcome` describes a route on which the server closes the connection without an answer.
    Dialer(const Server& server, Packet hello, std::string closed_outcome = "closed unanswered");

    // Advances every route. Once one is admitted, it closes the others and returns that connection, which may
    // have further messages buffered.
    std::optional<Connection> poll();

    void dial_next();
    bool has_next() const { return !undialled_.empty(); }

    // Gives up the routes whose TCP connection is not established yet.
    void abandon_connecting();

    // False once every route has failed.
    bool has_open_routes() const;
    bool has_connected() const; // on a route that is still open

    // For an event loop: the sockets on which `poll` is waiting. The next `poll` may close any of them.
    struct OpenSocket {
        int descriptor;
        bool awaits_writing; // as well as reading
    };
    std::vector<OpenSocket> open_sockets() const;

    // For the error message: a line for each route, with its outcome. Empty if there was no route to try.
    std::string describe_routes() const;
    bool has_unanswered_route() const;

private:
    static constexpr const char* no_answer = "no answer";

    struct Route {
        std::string name;
        std::string outcome = no_answer;
        os::Descriptor connecting = {};
        std::optional<Connection> connection = {}; // once it is connected
    };

    void dial_until_one_is_open();
    void send_hello(Route& route, os::Descriptor socket) const;
    void poll_connecting(Route& route) const;
    bool poll_admission(Route& route) const;

    std::list<IpAddress> undialled_;
    std::uint16_t port_;
    Secret secret_;
    Packet hello_;
    std::string closed_outcome_;
    std::list<Route> routes_;
};

} // namespace moor::rpc
