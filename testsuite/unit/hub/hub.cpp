// The hub, with this test in the role of its agents.
#include "hub/hub.hpp"
#include "os/unix_socket.hpp"
#include "testsuite/unit/unit.hpp"

#include <sys/wait.h>

#include <csignal>

using namespace moor;
using namespace moor::hub;
using namespace moor::os;
using namespace moor::rpc;
using namespace std::chrono_literals;

namespace {

struct Step {
    HubContact contact = HubContact::create();
    EventLoop loop;
    Hub hub{loop, contact};

    Step() { hub.listen(listen_abstract(contact.hub_socket())); }

    // Lets the hub act on all that it has been sent.
    void settle()
    {
        for (int count = 0; count < 8; count++) {
            const auto wake_up = loop.after({}, [] {});
            hub.serve();
        }
    }

    Connection connect(const Secret& secret, const Hello& hello)
    {
        Connection agent(connect_abstract(contact.hub_socket()), secret, Role::client);
        agent.send(hello);
        settle();
        EXPECT(!agent.receive()); // it only ends the handshake
        settle();
        return agent;
    }

    Connection admit(const std::string& name, const std::vector<Rank>& ranks, Rank size)
    {
        Connection agent = connect(contact.secret, {name, ranks, size});
        const auto answer = agent.receive();
        EXPECT(answer && answer->kind == Kind::admitted);
        return agent;
    }

    void send_from(Connection& agent, const Packet& packet)
    {
        agent.send(packet);
        settle();
    }
};

template <class Message>
Message next_message(Connection& agent)
{
    const auto frame = agent.receive();
    if (!frame || frame->kind != Message::kind) {
        ck_abort_msg("the hub has not sent a message of kind %d", static_cast<int>(Message::kind));
        return {};
    }
    return frame->as<Message>();
}

std::vector<Kind> kinds_received(Connection& agent)
{
    std::vector<Kind> kinds;
    while (const auto frame = agent.receive()) {
        kinds.push_back(frame->kind);
    }
    return kinds;
}

} // namespace

TEST(a_wrong_password_gets_nothing_and_takes_no_rank)
{
    Step step;
    for (const Secret& secret : {Secret{}, Secret{step.contact.secret.password, Purpose::mpiexec}}) {
        Connection rejected = step.connect(secret, {"n9", {0}, 1});
        EXPECT(!rejected.receive() && rejected.is_closed());
    }
    Connection unauthenticated(connect_abstract(step.contact.hub_socket()));
    step.send_from(unauthenticated, Abort{3, "from nobody"});
    EXPECT(!unauthenticated.receive() && unauthenticated.is_closed() && !step.hub.ending());
    step.admit("n1", {0}, 1);
}

TEST(a_run_begins_when_every_node_has_come_and_nodes_are_numbered_by_their_first_ranks)
{
    Step step;
    Connection odd = step.admit("odd", {1, 3}, 4);
    step.send_from(odd, RequestRun{1});
    EXPECT(!odd.receive());
    Connection even = step.admit("even", {0, 2}, 4);
    EXPECT(next_message<BeginRun>(even).node == NodeId{0});
    const auto begin = next_message<BeginRun>(odd);
    EXPECT(begin.node == NodeId{1} && begin.placement.ranks_on(begin.node) == std::vector<Rank>{1, 3});
}

TEST(the_fence_opens_only_while_every_node_has_left)
{
    Step step;
    Connection one = step.admit("n1", {0}, 2);
    Connection other = step.admit("n2", {1}, 2);
    step.send_from(one, RequestRun{1});
    step.send_from(one, Kind::enter_fence);
    step.send_from(one, Kind::rejoin);
    EXPECT(kinds_received(one) == std::vector{Kind::begin_run, Kind::rejoin});
    step.send_from(other, Kind::enter_fence);
    EXPECT(kinds_received(other) == std::vector{Kind::begin_run});
    step.send_from(one, Kind::enter_fence);
    EXPECT(kinds_received(other) == std::vector{Kind::fence_complete});
}

TEST(a_signal_reaches_the_agent_of_its_rank_even_in_the_fence_and_one_for_no_rank_is_dropped)
{
    Step step;
    Connection one = step.admit("n1", {0}, 2);
    Connection other = step.admit("n2", {1}, 2);
    step.send_from(one, RequestRun{1});
    step.send_from(other, Kind::enter_fence);
    next_message<BeginRun>(other);
    for (const Rank to : {-1, 2, 1}) {
        step.send_from(one, RelayedSignal{to, Encoded(40)});
    }
    const auto signal = next_message<RelayedSignal>(other);
    EXPECT(signal.to == 1 && signal.bytes.size() == 40 && !other.receive() && !step.hub.ending());
    EXPECT(kinds_received(one) == std::vector{Kind::begin_run});
}

TEST(the_first_rank_to_die_is_blamed_rather_than_those_that_abort_because_of_it)
{
    Step step;
    Connection one = step.admit("n1", {0}, 2);
    Connection other = step.admit("n2", {1}, 2);
    step.send_from(one, RequestRun{1});
    next_message<BeginRun>(one);
    step.send_from(other, RankDied{1});
    step.send_from(one, Abort{1, "connection reset"});
    step.send_from(other, TaskEnded{1, W_EXITCODE(0, SIGSEGV), 1});
    EXPECT(next_message<EndJob>(one).status == 128 + SIGSEGV);
}

TEST(a_lost_agent_matters_only_once_a_rank_needs_it)
{
    Step step;
    Connection one = step.admit("n1", {0}, 2);
    step.admit("n2", {1}, 2);
    step.settle();
    EXPECT(!step.hub.ending());
    step.send_from(one, RequestRun{1});
    while (!step.hub.ending()) {
        step.hub.serve();
    }
    EXPECT(next_message<EndJob>(one).status == 1);
    EXPECT(!step.hub.ending().value_or(Hub::Ending{}).reached_all);
}

TEST(time_in_which_a_process_was_stopped_does_not_count_towards_its_deadlines)
{
    EventLoop loop;
    bool is_due = false;
    const auto deadline = loop.after(1100ms, [&] { is_due = true; });
    usleep(1'200'000); // to the loop, the same as SIGSTOP
    loop.run_once();
    EXPECT(!is_due);
    while (!is_due) {
        loop.run_once();
    }
}
