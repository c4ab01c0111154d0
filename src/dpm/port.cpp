#include "dpm/port.hpp"

#include "os/host.hpp"
#include "os/port_lock.hpp"
#include "os/random.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/auth_listener.hpp"
#include "rpc/message_kinds.hpp"
#include "util/error.hpp"
#include "util/poll_gap.hpp"

#include <algorithm>

namespace moor::dpm {
namespace {

constexpr auto tcp_connect_timeout = std::chrono::seconds(6);
constexpr auto client_timeout = std::chrono::seconds(30);
constexpr auto max_poll_gap = std::chrono::seconds(1); // a longer gap lies between two accept calls
constexpr std::size_t max_clients = 64;                // the rest wait in the kernel's queue

} // namespace

PortListener::PortListener(const plan::Policy& policy)
    : name_{os::random_number(), rpc::random_password()}, unix_socket_(os::listen_abstract(name_.socket()))
{
    if (policy.interfaces.wanted != std::vector<std::string>{"lo"}) {
        tcp_socket_ = os::listen_in_port_range(policy.ports.value_or(PortRange{}), "an MPI port");
        name_.port = os::port_of(tcp_socket_);
        name_.addresses = os::own_addresses();
        std::ranges::stable_sort(name_.addresses, {}, &IpAddress::size);
    }
}

// Only one client is admitted at a time, because a client that has confirmed assumes that it is accepted.
std::optional<rpc::Connection> PortListener::poll()
{
    using State = Client::State;
    const Instant now = Clock::now();
    time_polled_ += count_poll_gap(last_poll_, now, max_poll_gap);
    accept_clients();
    for (Client& client : clients_) {
        poll_client(client);
    }
    std::erase_if(clients_, [](const Client& client) { return client.state == State::dropped; });

    const auto first = [this](State state) { return std::ranges::find(clients_, state, &Client::state); };
    if (const auto client = first(State::confirmed); client != clients_.end()) {
        std::optional<rpc::Connection> accepted = std::move(client->connection);
        clients_.erase(client);
        return accepted;
    }
    if (const auto client = first(State::queued);
        client != clients_.end() && first(State::admitted) == clients_.end()) {
        client->connection.send(rpc::Kind::admitted);
        client->state = State::admitted;
        client->deadline = time_polled_ + client_timeout;
    }
    return std::nullopt;
}

void PortListener::accept_clients()
{
    for (const os::Descriptor* listener : {&unix_socket_, &tcp_socket_}) {
        while (*listener && clients_.size() < max_clients) {
            std::optional<rpc::Connection> connection = rpc::accept_with_handshake(*listener, name_.secret());
            if (!connection) {
                break;
            }
            clients_.push_back({std::move(*connection), time_polled_ + client_timeout});
        }
    }
}

// A client that fails the handshake is dropped without an answer.
void PortListener::poll_client(Client& client) const
{
    using State = Client::State;
    const std::optional<rpc::Frame> frame = client.connection.receive_or_close();
    if (frame && frame->kind == rpc::Kind::hello && client.state == State::authenticating) {
        client.state = State::queued;
    } else if (frame && frame->kind == rpc::Kind::admitted && client.state == State::admitted) {
        client.state = State::confirmed;
    } else if (frame || client.connection.is_closed() ||
               (client.state != State::queued && time_polled_ >= client.deadline)) {
        client.state = State::dropped;
    }
}

PortConnector::PortConnector(const PortName& name)
    : connect_deadline_(Clock::now() + tcp_connect_timeout),
      dialer_({name.socket(), name.addresses, name.port, name.secret()}, rpc::Kind::hello)
{
}

std::optional<rpc::Connection> PortConnector::poll()
{
    if (std::optional<rpc::Connection> connection = dialer_.poll()) {
        connection->send(rpc::Kind::admitted);
        return connection;
    }
    if (Clock::now() >= connect_deadline_) {
        dialer_.abandon_connecting();
    }
    if (dialer_.has_open_routes()) {
        return std::nullopt;
    }
    fail("{} cannot reach the port{}\n  {}", os::own_host_name(), dialer_.describe_routes(),
         dialer_.has_unanswered_route()
             ? "likely cause: a firewall on its node\n"
               "  try: MOOR_PORTS with an open range, for the job that opens it"
             : "likely cause: it has been closed, its job has ended, or its name was changed on the way");
}

} // namespace moor::dpm
