#include "agent/uplink.hpp"

#include "base/error.hpp"
#include "boot/socket.hpp"

#include <algorithm>
#include <system_error>

namespace moor::agent {
namespace {

using namespace std::chrono_literals;

// Shorter where there is another way to meet. A large job's agents overflow the hub's queue, and try again.
Duration time_to_reach_hub(const boot::AgentBrief& brief)
{
    return (brief.can_regroup ? 3s : 6s) + brief.nodes * 2ms;
}

} // namespace

Uplink::Uplink(boot::Loop& loop, const boot::AgentBrief& brief, Handlers handlers)
    : loop_(loop), brief_(brief), handlers_(std::move(handlers))
{
    deadline_ = loop_.after(time_to_reach_hub(brief), [this] { give_up(); });
    Descriptor local;
    try {
        local = boot::connect_to_name(brief.invitation.hub_socket());
    } catch (const Error&) { // another user has the name, so the hub is on another node
    }
    if (local) {
        say_hello(routes_.emplace_back(Route{"this node"}), std::move(local));
    } else {
        for (const plan::IpAddress& address : brief.invitation.addresses) {
            dial(address);
        }
    }
    give_up_if_hopeless();
}

void Uplink::send(const boot::Packet& packet)
{
    if (state_ == State::admitted) {
        line_->send(packet);
    } else if (state_ == State::dialling) {
        held_.push_back(packet);
    }
}

void Uplink::after_dialling(std::function<void()> action)
{
    if (is_dialling()) {
        after_dialling_ = std::move(action);
    } else {
        action();
    }
}

void Uplink::limit_silence(Duration limit)
{
    if (state_ == State::admitted) {
        boot::limit_silence(line_->descriptor(), limit);
    }
}

bool Uplink::is_drained() const
{
    return state_ == State::failed || (state_ == State::admitted && !line_->has_backlog());
}

void Uplink::dial(const plan::IpAddress& address)
{
    Route& route = routes_.emplace_back(Route{address.with_port(brief_.invitation.port)});
    boot::Attempt attempt = boot::begin_connecting(address.socket(brief_.invitation.port));
    if (attempt.error != 0) {
        route.outcome = std::generic_category().message(attempt.error);
        return;
    }
    route.socket = std::move(attempt.socket);
    const auto settled = [this, &route] {
        route.watch = {};
        Descriptor socket = std::exchange(route.socket, {});
        if (const int error = boot::connection_error(socket)) {
            reject(route, std::generic_category().message(error));
        } else {
            boot::tune_for_control(socket);
            say_hello(route, std::move(socket));
        }
    };
    route.watch = loop_.watch(route.socket.get(), settled, boot::Loop::Ready::to_read_or_write);
}

// On every route that connects, so that a silent one holds up no other. The hub admits a node only once.
void Uplink::say_hello(Route& route, Descriptor socket)
{
    route.line = std::make_unique<boot::Line>(
        loop_, boot::Connection(std::move(socket), brief_.invitation.secret, boot::Role::client),
        boot::Line::Handlers{[this, &route](const boot::Frame& frame) { hear_answer(route, frame); },
                             [this, &route](const std::string& reason) { reject(route, reason); }});
    route.line->send(boot::Hello{brief_.node_name, brief_.ranks, brief_.size, brief_.can_regroup});
}

void Uplink::hear_answer(Route& route, const boot::Frame& frame)
{
    if (frame.kind != boot::Kind::admitted) {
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
    line_->hand_over({handlers_.received, lost});
    for (const boot::Packet& packet : std::exchange(held_, {})) {
        line_->send(packet);
    }
    after_dialling_();
}

void Uplink::reject(Route& route, std::string outcome)
{
    route.outcome = !outcome.empty() ? std::move(outcome)
                                     : "closed unanswered, as by the hub of another job or another release";
    route.line.reset();
    give_up_if_hopeless();
}

void Uplink::give_up_if_hopeless()
{
    if (std::ranges::none_of(routes_, [](const Route& route) { return route.socket || route.line; })) {
        deadline_ = loop_.after({}, [this] { give_up(); }); // not from within the constructor
    }
}

void Uplink::give_up()
{
    std::string text = fmt::format("{} cannot reach the job's hub", brief_.node_name);
    for (const Route& route : routes_) {
        text += fmt::format("\n  {}  {}", route.name, route.outcome);
    }
    if (routes_.empty()) {
        text += "\n  likely cause: it has been killed";
    } else {
        text +=
            fmt::format("\n  likely cause: a firewall on the hub's node\n"
                        "  try: open a range of TCP ports there, and name it in {}",
                        brief_.tasks == boot::Tasks::unknown ? "MOOR_PORTS, or in ports= in plugstack.conf"
                                                             : "SrunPortRange in slurm.conf");
    }
    fail(text);
}

void Uplink::fail(const std::string& what_happened)
{
    state_ = State::failed;
    line_.reset();
    routes_.clear();
    after_dialling_();
    handlers_.failed(what_happened);
}

} // namespace moor::agent
