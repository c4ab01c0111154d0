// An MPI port and its clients, on this node.
#include "dpm/port.hpp"
#include "os/unix_socket.hpp"
#include "rpc/messages.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::dpm;
using namespace moor::os;
using namespace moor::rpc;

namespace {

PortListener local_port()
{
    plan::Policy policy;
    policy.interfaces.wanted = {"lo"};
    return PortListener(policy);
}

// Polls both ends until they have connected. Returns the server's connection and the client's.
std::pair<std::optional<Connection>, std::optional<Connection>> connect_at(PortListener& port,
                                                                           PortConnector& connector)
{
    std::optional<Connection> server;
    std::optional<Connection> client;
    for (int turn = 0; turn < 8 && !server; turn++) {
        server = port.poll();
        if (!client) {
            client = connector.poll();
        }
    }
    return {std::move(server), std::move(client)};
}

} // namespace

TEST(a_client_that_stops_halfway_through_the_handshake_keeps_no_other_out_of_a_port)
{
    PortListener port = local_port();
    const Connection stalled(connect_abstract(port.name().socket()), port.name().secret(), Role::client);
    EXPECT(!port.poll());
    PortConnector connector(port.name());
    const auto [server, client] = connect_at(port, connector);
    EXPECT(server && client);
}

TEST(each_accept_takes_one_of_two_authenticated_clients)
{
    PortListener port = local_port();
    PortConnector first(port.name());
    PortConnector second(port.name());
    EXPECT(!port.poll() && !first.poll() && !second.poll());
    const auto [server, client] = connect_at(port, first);
    EXPECT(server && client && !second.poll());
    const auto [next_server, next_client] = connect_at(port, second);
    EXPECT(next_server && next_client);
}

TEST(a_client_that_gives_up_after_the_handshake_is_not_accepted)
{
    PortListener port = local_port();
    {
        PortConnector quitter(port.name());
        EXPECT(!port.poll() && !quitter.poll());
    }
    EXPECT(!port.poll() && !port.poll());
    PortConnector connector(port.name());
    auto [server, client] = connect_at(port, connector);
    EXPECT(server && client && !server->receive() && !server->is_closed());
}
