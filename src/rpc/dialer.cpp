#include "rpc/dialer.hpp"

#include "os/socket.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <system_error>

namespace moor::rpc {
namespace {

using namespace std::chrono_literals;

// Shorter where there is another way to meet. A large job's agents overflow the hub's queue, and try again.
Duration time_to_reach_hub(const AgentConfig& brief)
{
    return (brief.can_use_pmix ? 3s : 6s) + brief.nodes * 2ms;
}

} // namespace

HubConnection::HubConnection(os::EventLoop& loop, const AgentConfig& brief, Handlers handlers)
    : loop_(loop), brief_(brief), handlers_(std::move(handlers))
{
    deadline_ = loop_.after(time_to_reach_hub(brief), [this] { give_up(); });
    os::Descriptor local;
    try {
        local = os::connect_abstract(brief.hub_contact.hub_socket());
    } catch (const Error&) { // another user has the name, so the hub is on another node
    }
    if (local) {
        say_hello(routes_.emplace_back(Route{"this node"}), std::move(local));
    } else {
        for (const IpAddress& address : brief.hub_contact.addresses) {
            dial(address);
        }
    }
    give_up_if_hopeless();
}

void HubConnection::send(const Packet& packet)
{
    if (state_ == State::admitted) {
        line_->send(packet);
    } else if (state_ == State::dialling) {
        held_.push_back(packet);
    }
}

void HubConnection::after_dialling(std::function<void()> action)
{
    if (is_dialling()) {
        after_dialling_ = std::move(action);
    } else {
        action();
    }
}

void HubConnection::set_ack_timeout(Duration limit)
{
    if (state_ == State::admitted) {
        os::set_ack_timeout(line_->descriptor(), limit);
    }
}

bool HubConnection::is_drained() const
{
    return state_ == State::failed || (state_ == State::admitted && !line_->has_backlog());
}

void HubConnection::dial(const IpAddress& address)
{
    Route& route = routes_.emplace_back(Route{address.with_port(brief_.hub_contact.port)});
    os::ConnectAttempt attempt = os::begin_connecting(address.socket(brief_.hub_contact.port));
    if (attempt.error != 0) {
        route.outcome = std::generic_category().message(attempt.error);
        return;
    }
    route.socket = std::move(attempt.socket);
    const auto settled = [this, &route] {
        route.watch = {};
        os::Descriptor socket = std::exchange(route.socket, {});
        if (const int error = os::connection_error(socket)) {
            reject(route, std::generic_category().message(error));
        } else {
            os::set_control_options(socket);
            say_hello(route, std::move(socket));
        }
    };
    route.watch = loop_.watch(route.socket.get(), settled, os::EventLoop::Ready::to_read_or_write);
}

// On every route that connects, so that a silent one holds up no other. The hub admits a node only once.
void HubConnection::say_hello(Route& route, os::Descriptor socket)
{
    route.line = std::make_unique<AsyncConnection>(
        loop_, Connection(std::move(socket), brief_.hub_contact.secret, Role::client),
        AsyncConnection::Handlers{[this, &route](const Frame& frame) { hear_answer(route, frame); },
                                  [this, &route](const std::string& reason) { reject(route, reason); }});
    route.line->send(Hello{brief_.node_name, brief_.ranks, brief_.size, brief_.can_use_pmix});
}

void HubConnection::hear_answer(Route& route, const Frame& frame)
{
    if (frame.kind != Kind::admitted) {
        reject(route, "something else answers there");
        return;
    }
    line_ = std::move(route.line);
    state_ = State::admitted;
    deadline_ = {};
    routes_.clear();
    const auto lost = [this](const std::string& reason) {
        fail(fmt::format("{} has lost the job's hub\n  likely cause: {}", brief_.node_name,
                         reason.empty() ? "the launcher was killed, or its node has failed" : reason));
    };
    line_->set_handlers({handlers_.received, lost});
    for (const Packet& packet : std::exchange(held_, {})) {
        line_->send(packet);
    }
    after_dialling_();
}

void HubConnection::reject(Route& route, std::string outcome)
{
    route.outcome = !outcome.empty() ? std::move(outcome)
                                     : "closed unanswered, as by the hub of another job or another release";
    route.line.reset();
    give_up_if_hopeless();
}

void HubConnection::give_up_if_hopeless()
{
    if (std::ranges::none_of(routes_, [](const Route& route) { return route.socket || route.line; })) {
        deadline_ = loop_.after({}, [this] { give_up(); }); // not from within the constructor
    }
}

void HubConnection::give_up()
{
    std::string text = fmt::format("{} cannot reach the job's hub", brief_.node_name);
    for (const Route& route : routes_) {
        text += fmt::format("\n  {}  {}", route.name, route.outcome);
    }
    if (routes_.empty()) {
        text += "\n  likely cause: it has been killed";
    } else {
        text += fmt::format("\n  likely cause: a firewall on the hub's node\n"
                            "  try: open a range of TCP ports there, and name it in {}",
                            brief_.task_parent == TaskParent::other_launcher
                                ? "MOOR_PORTS, or in ports= in plugstack.conf"
                                : "SrunPortRange in slurm.conf");
    }
    fail(text);
}

void HubConnection::fail(const std::string& what_happened)
{
    state_ = State::failed;
    line_.reset();
    routes_.clear();
    after_dialling_();
    handlers_.failed(what_happened);
}

} // namespace moor::rpc
