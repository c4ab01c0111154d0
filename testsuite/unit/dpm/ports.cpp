// An MPI port and its callers, on this node.
#include "dpm/port.hpp"
#include "os/unix_socket.hpp"
#include "rpc/messages.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::dpm;
using namespace moor::os;
using namespace moor::rpc;

namespace {

PortListener local_door()
{
    plan::Policy policy;
    policy.interfaces.wanted = {"lo"};
    return PortListener(policy);
}

// Gives the owner's end of the connection and the caller's, once both have had enough turns.
std::pair<std::optional<Connection>, std::optional<Connection>> meet_at(PortListener& door,
                                                                        PortConnector& knock)
{
    std::optional<Connection> owner;
    std::optional<Connection> caller;
    for (int turn = 0; turn < 8 && !owner; turn++) {
        owner = door.admit();
        if (!caller) {
            caller = knock.advance();
        }
    }
    return {std::move(owner), std::move(caller)};
}

} // namespace

TEST(a_caller_that_stops_halfway_through_the_handshake_keeps_no_other_out_of_a_port)
{
    PortListener door = local_door();
    const Connection stalled(connect_abstract(door.name().socket()), door.name().secret(), Role::client);
    EXPECT(!door.admit());
    PortConnector knock(door.name());
    const auto [owner, caller] = meet_at(door, knock);
    EXPECT(owner && caller);
}

TEST(of_two_callers_that_have_proved_themselves_each_accept_takes_one)
{
    PortListener door = local_door();
    PortConnector first(door.name());
    PortConnector second(door.name());
    EXPECT(!door.admit() && !first.advance() && !second.advance());
    const auto [owner, caller] = meet_at(door, first);
    EXPECT(owner && caller && !second.advance());
    const auto [next_owner, next_caller] = meet_at(door, second);
    EXPECT(next_owner && next_caller);
}

TEST(a_caller_that_gives_up_after_the_handshake_is_not_accepted)
{
    PortListener door = local_door();
    {
        PortConnector quitter(door.name());
        EXPECT(!door.admit() && !quitter.advance());
    }
    EXPECT(!door.admit() && !door.admit());
    PortConnector knock(door.name());
    auto [owner, caller] = meet_at(door, knock);
    EXPECT(owner && caller && !owner->receive() && !owner->is_closed());
}
