// An agent dials two loopback addresses, of which the second is its hub's.
#include "rpc/hub_connection.hpp"
#include "os/rlimits.hpp"
#include "os/socket.hpp"
#include "os/tcp_socket.hpp"
#include "rpc/auth_listener.hpp"
#include "testsuite/unit/unit.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

using namespace moor;
using namespace moor::os;
using namespace moor::rpc;

namespace {

os::Descriptor listen_on_loopback(const IpAddress& host, std::uint16_t port)
{
    os::Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const plan::FabricAddress address = host.socket(port);
    EXPECT(bind(listener.get(), reinterpret_cast<const sockaddr*>(address.data()), address.size()) == 0);
    start_listening(listener);
    return listener;
}

struct Dialling {
    Dialling()
    {
        HubContact& contact = config.hub_contact;
        contact.addresses = {IpAddress::parse("127.0.0.3").value_or(IpAddress{}),
                             IpAddress::parse("127.0.0.2").value_or(IpAddress{})};
        hub_socket = listen_on_loopback(contact.addresses[1], 0);
        contact.port = port_of(hub_socket);
        other_socket = listen_on_loopback(contact.addresses[0], contact.port);
    }

    void start()
    {
        agent.emplace(loop, config,
                      rpc::HubConnection::Handlers{[](const Frame&) {},
                                                   [this](const std::string& text) { failure = text; }});
    }

    void run_until(const std::function<bool()>& is_done)
    {
        while (!is_done() && failure.empty()) {
            loop.run_once();
        }
    }

    // The hub starts to accept only now, so whatever listens at the other address has answered first.
    bool reaches_hub()
    {
        hub.listen(std::move(hub_socket));
        run_until([this] { return !agent->is_dialling(); });
        return failure.empty() && admitted;
    }

    EventLoop loop;
    AgentConfig config = {HubContact::create(), "", "n1", {0}, 1};
    os::Descriptor hub_socket;
    os::Descriptor other_socket;
    std::unique_ptr<AsyncConnection> admitted;
    AuthListener hub{loop, config.hub_contact.secret,
                     [this](const Hello&, std::unique_ptr<AsyncConnection> connection) {
                         admitted = std::move(connection);
                         admitted->set_handlers({[](const Frame&) {}, [](const std::string&) {}});
                         admitted->send(Kind::admitted);
                     }};
    std::string failure;
    std::optional<rpc::HubConnection> agent;
};

} // namespace

TEST(a_later_address_is_not_dialled_while_an_earlier_one_has_its_head_start)
{
    Dialling dialling;
    std::ranges::reverse(dialling.config.hub_contact.addresses);
    dialling.start();
    EXPECT(dialling.reaches_hub());
    pollfd knock = {dialling.other_socket.get(), POLLIN, 0};
    EXPECT(poll(&knock, 1, 0) == 0);
}

TEST(a_silent_listener_on_one_of_the_hubs_addresses_does_not_keep_the_agent_from_the_hub)
{
    Dialling step;
    step.start();
    step.loop.run_once();
    EXPECT(step.reaches_hub());
}

TEST(another_jobs_hub_gets_no_hello_and_is_named_if_the_right_one_is_gone)
{
    for (const bool is_hub_gone : {false, true}) {
        Dialling step;
        bool got_hello = false;
        AuthListener other(step.loop, HubContact::create().secret,
                           [&](const Hello&, auto) { got_hello = true; });
        other.listen(std::move(step.other_socket));
        if (is_hub_gone) {
            step.hub_socket = {};
            step.start();
            step.run_until([] { return false; });
            EXPECT_CONTAINS(step.failure, "the hub of another job");
        } else {
            step.start();
            EXPECT(step.reaches_hub());
        }
        EXPECT(!got_hello);
    }
}

TEST(a_route_that_falls_silent_after_the_handshake_does_not_keep_the_agent_from_the_hub)
{
    Dialling step;
    std::unique_ptr<AsyncConnection> held;
    AuthListener relay(step.loop, step.config.hub_contact.secret,
                       [&](const Hello&, std::unique_ptr<AsyncConnection> connection) {
                           held = std::move(connection);
                           held->set_handlers({[](const Frame&) {}, [](const std::string&) {}});
                       });
    relay.listen(std::move(step.other_socket));
    step.start();
    step.run_until([&] { return held != nullptr; });
    EXPECT(step.reaches_hub());
}

#ifndef __SANITIZE_ADDRESS__ // the sanitizers need a free descriptor to check a virtual call
TEST(more_silent_peers_than_the_hub_has_descriptors_do_not_keep_an_agent_out)
{
    constexpr int limit = 80;
    Dialling step;
    const HubContact& contact = step.config.hub_contact;
    std::vector<os::Descriptor> silent_peers;
    for (int count = 0; count < limit; count++) {
        const ConnectAttempt attempt = begin_connecting(contact.addresses[1].socket(contact.port));
        silent_peers.emplace_back(
            fcntl(attempt.socket.get(), F_DUPFD_CLOEXEC, limit)); // above the hub's limit
    }
    step.config.hub_contact.addresses = {contact.addresses[1]}; // the limit would hit a second socket
    step.start();
    const ResourceLimit before = own_limit(RLIMIT_NOFILE);
    apply_limits(std::array{ResourceLimit{RLIMIT_NOFILE, limit, before.hard}});
    const bool has_reached = step.reaches_hub();
    apply_limits(std::array{before});
    EXPECT(has_reached);
}
#endif
