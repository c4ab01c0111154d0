// Dialling and accepting with no event loop, on the loopback interface.
#include "rpc/dialer.hpp"

#include "os/random.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/auth_listener.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::rpc;

namespace {

struct PolledServer {
    // Answers a hello with these kinds, until the dialer has succeeded or failed.
    std::optional<Connection> serve(Dialer& dialer, std::initializer_list<Kind> answers)
    {
        while (dialer.has_open_routes()) {
            if (!accepted) {
                accepted = accept_with_handshake(listener, secret);
            } else if (accepted->receive_or_close()) {
                for (const Kind answer : answers) {
                    accepted->send(answer);
                }
            } else if (accepted->is_closed()) {
                accepted.reset();
            }
            if (std::optional<Connection> connection = dialer.poll()) {
                return connection;
            }
        }
        return std::nullopt;
    }

    os::Descriptor listener = os::listen_on_loopback();
    Secret secret = {random_password()};
    Dialer::Server contact = {"moor/test/" + std::to_string(os::random_number()),
                              {IpAddress::parse("127.0.0.1").value_or(IpAddress{})},
                              os::port_of(listener),
                              secret};
    std::optional<Connection> accepted = {};
};

} // namespace

TEST(a_dialer_is_admitted_and_loses_no_message_that_follows)
{
    PolledServer server;
    Dialer dialer(server.contact, Kind::hello);
    std::optional<Connection> connection = server.serve(dialer, {Kind::admitted, Kind::goodbye});
    EXPECT(connection.has_value());
    std::optional<Frame> next;
    while (!next) {
        next = connection->receive();
    }
    EXPECT(next->kind == Kind::goodbye);
}

TEST(a_dialer_tries_no_tcp_address_if_the_server_is_on_its_node)
{
    PolledServer server;
    server.listener = os::listen_abstract(server.contact.unix_socket);
    Dialer dialer(server.contact, Kind::hello);
    EXPECT(dialer.describe_routes() == "\n  this node  no answer");
    EXPECT(server.serve(dialer, {Kind::admitted}).has_value());
}

TEST(a_dialer_says_why_its_route_has_failed)
{
    PolledServer server;
    Dialer misunderstood(server.contact, Kind::hello);
    EXPECT(!server.serve(misunderstood, {Kind::goodbye}));
    EXPECT_CONTAINS(misunderstood.describe_routes(), "something else answers there");

    server.contact.secret = {random_password()};
    Dialer refused(server.contact, Kind::hello, "hung up");
    EXPECT(!server.serve(refused, {Kind::admitted}) && !refused.has_unanswered_route());
    EXPECT_CONTAINS(refused.describe_routes(), "hung up");
}

TEST(an_abandoned_route_counts_as_unanswered)
{
    const PolledServer server;
    Dialer dialer(server.contact, Kind::hello);
    dialer.abandon_connecting();
    EXPECT(!dialer.has_open_routes() && dialer.open_sockets().empty() && dialer.has_unanswered_route());
}
