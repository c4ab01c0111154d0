#include "rpc/dialer.hpp"

#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "util/error.hpp"

#include <poll.h>

#include <algorithm>
#include <system_error>

namespace moor::rpc {
namespace {

os::Descriptor connect_on_this_node(const std::string& name)
{
    try {
        return os::connect_abstract(name);
    } catch (const Error&) { // another user has the name, so the server must be reached by TCP
        return {};
    }
}

} // namespace

Dialer::Dialer(const Server& server, Packet hello, std::string closed_outcome)
    : port_(server.port),
      secret_(server.secret),
      hello_(std::move(hello)),
      closed_outcome_(std::move(closed_outcome))
{
    if (os::Descriptor socket = connect_on_this_node(server.unix_socket)) {
        send_hello(routes_.emplace_back(Route{"this node"}), std::move(socket));
        return;
    }
    undialled_.assign(server.addresses.begin(), server.addresses.end());
    while (has_next() && !server.is_dialled_in_turn) {
        dial_next();
    }
    dial_until_one_is_open();
}

void Dialer::dial_next()
{
    const IpAddress address = undialled_.front();
    undialled_.pop_front();
    Route& route = routes_.emplace_back(Route{address.with_port(port_)});
    os::ConnectAttempt attempt = os::begin_connecting(address.socket(port_));
    route.connecting = std::move(attempt.socket);
    if (attempt.error != 0) {
        route.outcome = std::generic_category().message(attempt.error);
    }
}

void Dialer::dial_until_one_is_open()
{
    while (has_next() && !has_open_routes()) {
        dial_next();
    }
}

std::optional<Connection> Dialer::poll()
{
    for (Route& route : routes_) {
        if (route.connecting) {
            poll_connecting(route);
        }
        if (route.connection && poll_admission(route)) {
            std::optional<Connection> admitted = std::move(route.connection);
            routes_.clear();
            return admitted;
        }
    }
    dial_until_one_is_open();
    return std::nullopt;
}

void Dialer::abandon_connecting()
{
    for (Route& route : routes_) {
        route.connecting = {};
    }
}

bool Dialer::has_open_routes() const
{
    return std::ranges::any_of(routes_,
                               [](const Route& route) { return route.connecting || route.connection; });
}

bool Dialer::has_connected() const
{
    return std::ranges::any_of(routes_, [](const Route& route) { return route.connection.has_value(); });
}

std::vector<Dialer::OpenSocket> Dialer::open_sockets() const
{
    std::vector<OpenSocket> sockets;
    for (const Route& route : routes_) {
        if (route.connecting) {
            sockets.push_back({route.connecting.get(), true});
        } else if (route.connection) {
            sockets.push_back({route.connection->descriptor(), route.connection->has_backlog()});
        }
    }
    return sockets;
}

std::string Dialer::describe_routes() const
{
    std::string text;
    for (const Route& route : routes_) {
        text += fmt::format("\n  {}  {}", route.name, route.outcome);
    }
    return text;
}

bool Dialer::has_unanswered_route() const
{
    return std::ranges::any_of(routes_, [](const Route& route) { return route.outcome == no_answer; });
}

// The connection holds the hello back until the server has authenticated itself.
void Dialer::send_hello(Route& route, os::Descriptor socket) const
{
    route.connection.emplace(std::move(socket), secret_, Role::client).send(hello_);
}

void Dialer::poll_connecting(Route& route) const
{
    pollfd writable = {route.connecting.get(), POLLOUT, 0};
    if (::poll(&writable, 1, 0) <= 0) {
        return;
    }
    os::Descriptor socket = std::exchange(route.connecting, {});
    if (const int error = os::connection_error(socket)) {
        route.outcome = std::generic_category().message(error);
    } else {
        os::set_control_options(socket);
        send_hello(route, std::move(socket));
    }
}

bool Dialer::poll_admission(Route& route) const
{
    Connection& connection = *route.connection;
    connection.flush();
    if (const std::optional<Frame> frame = connection.receive_or_close()) {
        if (frame->kind == Kind::admitted) {
            return true;
        }
        route.outcome = "something else answers there";
    } else if (connection.is_closed()) {
        route.outcome = connection.error().empty() ? closed_outcome_ : connection.error();
    } else {
        return false;
    }
    route.connection.reset();
    return false;
}

} // namespace moor::rpc
