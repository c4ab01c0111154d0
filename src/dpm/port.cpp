#include "dpm/port.hpp"

#include "os/host.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "rpc/messages.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <system_error>

namespace moor::dpm {
namespace {

constexpr auto time_to_dial = std::chrono::seconds(6);
constexpr auto time_for_guests = std::chrono::seconds(30);
constexpr auto longest_poll = std::chrono::seconds(1); // any longer gap lay between two accepts
constexpr std::size_t most_guests = 64;                // the rest wait in the kernel's queue
constexpr std::size_t digits_per_word = 16;

} // namespace

std::optional<PortName> PortName::parse(std::string_view text)
{
    text = trim(text);
    const std::vector<std::string> parts = split(lowercase(text.substr(0, longest)), "/");
    if (text.size() > longest || parts.size() < 3 || parts[0] != "moor" ||
        parts[1].size() != 5 * digits_per_word) {
        return std::nullopt;
    }
    PortName name;
    const char* digits = parts[1].data();
    for (std::uint64_t* word :
         {&name.id, &name.password[0], &name.password[1], &name.password[2], &name.password[3]}) {
        const char* start = std::exchange(digits, digits + digits_per_word);
        if (std::from_chars(start, digits, *word, 16).ptr != digits) {
            return std::nullopt;
        }
    }
    const std::int64_t port = parse_integer(parts[2]).value_or(-1);
    if (port < 0 || port > UINT16_MAX) {
        return std::nullopt;
    }
    name.port = static_cast<std::uint16_t>(port);
    for (const std::string& part : std::span(parts).subspan(3)) {
        const auto address = IpAddress::parse(part);
        if (!address) {
            return std::nullopt;
        }
        name.addresses.push_back(*address);
    }
    return name;
}

std::string PortName::text() const
{
    std::string text = fmt::format("moor/{:016x}{:016x}{:016x}{:016x}{:016x}/{}", id, password[0],
                                   password[1], password[2], password[3], port);
    for (const IpAddress& address : addresses) {
        if (const std::string part = "/" + address.host(); text.size() + part.size() <= longest) {
            text += part;
        }
    }
    return text;
}

std::string PortName::socket() const
{
    return fmt::format("moor/door/{:016x}", id);
}

PortListener::PortListener(const plan::Policy& policy)
    : name_{rpc::random_number(), rpc::random_password()}, local_(os::listen_abstract(name_.socket()))
{
    if (policy.interfaces.wanted != std::vector<std::string>{"lo"}) {
        remote_ = rpc::listen_in_port_range(policy.ports.value_or(PortRange{}), "an MPI port");
        name_.port = os::port_of(remote_);
        name_.addresses = os::own_addresses();
        std::ranges::stable_sort(name_.addresses, {}, &IpAddress::size);
    }
}

// One guest at a time is answered, since all that confirm would take themselves for accepted.
std::optional<rpc::Connection> PortListener::admit()
{
    using State = Guest::State;
    const Instant now = Clock::now();
    attended_ += std::min<Duration>(now - std::exchange(last_attended_, now), longest_poll);
    accept_guests();
    for (Guest& guest : guests_) {
        hear(guest);
    }
    std::erase_if(guests_, [](const Guest& guest) { return guest.state == State::dropped; });

    const auto first = [this](State state) { return std::ranges::find(guests_, state, &Guest::state); };
    if (const auto guest = first(State::confirmed); guest != guests_.end()) {
        std::optional<rpc::Connection> admitted = std::move(guest->connection);
        guests_.erase(guest);
        return admitted;
    }
    if (const auto guest = first(State::waiting);
        guest != guests_.end() && first(State::answered) == guests_.end()) {
        guest->connection.send(rpc::Kind::admitted);
        guest->state = State::answered;
        guest->deadline = attended_ + time_for_guests;
    }
    return std::nullopt;
}

void PortListener::accept_guests()
{
    for (const os::Descriptor* listener : {&local_, &remote_}) {
        while (*listener && guests_.size() < most_guests) {
            os::Descriptor socket(accept4(listener->get(), nullptr, nullptr, SOCK_CLOEXEC));
            if (!socket) {
                break;
            }
            os::set_control_options(socket);
            guests_.push_back({rpc::Connection(std::move(socket), name_.secret(), rpc::Role::server),
                               attended_ + time_for_guests});
        }
    }
}

void PortListener::hear(Guest& guest) const
{
    using State = Guest::State;
    std::optional<rpc::Frame> frame;
    try {
        frame = guest.connection.receive();
    } catch (const Error&) { // whoever fails the handshake is told nothing
        guest.state = State::dropped;
        return;
    }
    if (frame && frame->kind == rpc::Kind::hello && guest.state == State::stranger) {
        guest.state = State::waiting;
    } else if (frame && frame->kind == rpc::Kind::admitted && guest.state == State::answered) {
        guest.state = State::confirmed;
    } else if (frame || guest.connection.is_closed() ||
               (guest.state != State::waiting && attended_ >= guest.deadline)) {
        guest.state = State::dropped;
    }
}

PortConnector::PortConnector(PortName name)
    : name_(std::move(name)), dialling_deadline_(Clock::now() + time_to_dial)
{
    try {
        if (os::Descriptor socket = os::connect_abstract(name_.socket())) {
            knock(routes_.emplace_back(Route{"this node"}), std::move(socket));
            return;
        }
    } catch (const Error&) { // another user's job is reached as if it were on another node
    }
    for (const IpAddress& address : name_.addresses) {
        os::ConnectAttempt attempt = os::begin_connecting(address.socket(name_.port));
        routes_.push_back({address.with_port(name_.port),
                           attempt.error != 0 ? std::generic_category().message(attempt.error) : "no answer",
                           std::move(attempt.socket)});
    }
}

void PortConnector::knock(Route& route, os::Descriptor socket) const
{
    os::set_control_options(socket);
    route.connection.emplace(std::move(socket), name_.secret(), rpc::Role::client).send(rpc::Kind::hello);
}

void PortConnector::follow_dialling(Route& route) const
{
    pollfd writable = {route.dialling.get(), POLLOUT, 0};
    if (poll(&writable, 1, 0) > 0) {
        os::Descriptor socket = std::exchange(route.dialling, {});
        if (const int error = os::connection_error(socket)) {
            route.outcome = std::generic_category().message(error);
        } else {
            knock(route, std::move(socket));
        }
    } else if (Clock::now() >= dialling_deadline_) {
        route.dialling = {};
    }
}

bool PortConnector::is_answered(Route& route) const
{
    try {
        const std::optional<rpc::Frame> frame = route.connection->receive();
        if (frame ? frame->kind == rpc::Kind::admitted : !route.connection->is_closed()) {
            return frame.has_value();
        }
        route.outcome = frame ? "something else answers there" : "closed unanswered";
    } catch (const Error& error) {
        route.outcome = error.what();
    }
    route.connection.reset();
    return false;
}

std::optional<rpc::Connection> PortConnector::advance()
{
    bool has_hope = false;
    for (Route& route : routes_) {
        if (route.dialling) {
            follow_dialling(route);
        }
        if (route.connection && is_answered(route)) {
            std::optional<rpc::Connection> answered = std::move(route.connection);
            routes_.clear();
            answered->send(rpc::Kind::admitted);
            return answered;
        }
        has_hope = has_hope || route.dialling || route.connection;
    }
    if (has_hope) {
        return std::nullopt;
    }
    std::string text = fmt::format("{} cannot reach the port", os::own_host_name());
    bool is_silent = false;
    for (const Route& route : routes_) {
        text += fmt::format("\n  {}  {}", route.name, route.outcome);
        is_silent = is_silent || route.outcome == "no answer";
    }
    fail("{}\n  {}", text,
         is_silent
             ? "likely cause: a firewall on its node\n  try: MOOR_PORTS with an open range, for the job that "
               "opens it"
             : "likely cause: it has been closed, its job has ended, or its name was changed on the way");
}

} // namespace moor::dpm
