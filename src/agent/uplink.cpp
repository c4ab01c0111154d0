#include "agent/uplink.hpp"

#include "base/error.hpp"
#include "boot/socket.hpp"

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
        routes_.push_back({"this node", "no answer", std::move(local), {}, true});
    } else {
        for (const plan::IpAddress& address : brief.invitation.addresses) {
            dial(address);
        }
    }
    try_next_route();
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
        if (const int error = boot::connection_error(route.socket)) {
            route.outcome = std::generic_category().message(error);
            route.socket = {};
        } else {
            boot::tune_for_control(route.socket);
            route.is_connected = true;
        }
        try_next_route();
    };
    route.watch = loop_.watch(route.socket.get(), settled, boot::Loop::Ready::to_read_or_write);
}

// The agent says hello on one route at a time, since the hub admits a node only once.
void Uplink::try_next_route()
{
    if (line_) {
        return;
    }
    bool is_waiting = false;
    for (Route& route : routes_) {
        if (std::exchange(route.is_connected, false)) {
            line_ = std::make_unique<boot::Line>(
                loop_, boot::Connection(std::move(route.socket), boot::Connection::stranger_limit),
                boot::Line::Handlers{[this, &route](const boot::Frame& frame) { hear_answer(route, frame); },
                                     [this, &route](const std::string& reason) { reject(route, reason); }});
            line_->send(boot::Hello{brief_.invitation.of_agents, brief_.node_name, brief_.ranks, brief_.size,
                                    brief_.can_regroup});
            return;
        }
        is_waiting = is_waiting || route.socket;
    }
    if (!is_waiting) {
        deadline_ = loop_.after({}, [this] { give_up(); }); // not from within the constructor
    }
}

void Uplink::hear_answer(Route& route, const boot::Frame& frame)
{
    if (frame.kind != boot::Kind::admitted ||
        frame.body != plan::encode(boot::Admitted{brief_.invitation.of_hub})) {
        reject(route, "something else answers there");
        return;
    }
    state_ = State::admitted;
    deadline_ = {};
    routes_.clear();
    line_->hand_over({handlers_.received, [this](const std::string&) {
                          fail(fmt::format("{} has lost the job's hub\n"
                                           "  likely cause: the launcher was killed, or its node has failed",
                                           brief_.node_name));
                      }});
    for (const boot::Packet& packet : std::exchange(held_, {})) {
        line_->send(packet);
    }
    after_dialling_();
}

void Uplink::reject(Route& route, std::string outcome)
{
    route.outcome =
        !outcome.empty() ? std::move(outcome) : "closed unanswered, as by a hub of another release of Moor";
    line_.reset();
    try_next_route();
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
