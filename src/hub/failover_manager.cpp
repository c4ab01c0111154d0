#include "hub/failover_manager.hpp"

#include "os/system_log.hpp"
#include "planner/failover_routes.hpp"
#include "util/log.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// A switch takes many ports with it, and they should cost one epoch.
constexpr Duration time_to_gather = 20ms;

// An agent that is silent for longer is cut off or stopped, and its ranks with it.
constexpr Duration time_to_halt = 500ms;

// A rank's error usually means that its peer has died or a link is down, which the agents tell better.
constexpr Duration time_for_better_story = 500ms;

// Fresh connections on the same rails are tried, ever more slowly, for MOOR_LINK_TIMEOUT.
constexpr Duration renewals_count_for = 30s;

constexpr Duration strikes_count_for = 1h;
constexpr std::size_t most_named = 3;

std::string list_some(std::vector<std::string> parts, std::string_view separator)
{
    if (parts.size() > most_named + 1) {
        parts[most_named] = fmt::format("and {} more", parts.size() - most_named);
        parts.resize(most_named + 1);
    }
    return join(parts, separator);
}

} // namespace

FailoverManager::FailoverManager(os::EventLoop& loop, AgentTable& roster,
                                 const planner::NetworkChoice& choice, HealthMonitor& vigil,
                                 ProbeScheduler& inquest, const ProbeRound::Order& proved)
    : loop_(loop),
      roster_(roster),
      choice_(choice),
      vigil_(vigil),
      inquest_(inquest),
      link_timeout_(proved.link_timeout)
{
    for (const plan::Path& path : proved.paths) {
        tested_[plan::port_pair_of(0, path)] = Clock::now();
    }
    vigil_.listen({[this](const diagnose::Outage& outage) { on_outage(outage); },
                   [this](const diagnose::Outage& outage) {
                       if (std::exchange(ports_[outage].is_faulty, false)) {
                           ports_[outage].is_unsound = false;
                           hold(outage);
                           act_soon();
                       }
                   },
                   [this](const diagnose::Outage& outage) { return is_survivable(outage); }});
    prove_spares();
}

bool FailoverManager::receive(NodeId node, const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::path_suspect) {
        on_doubt(frame.as<rpc::PathSuspect>());
    } else if (frame.kind == rpc::Kind::freeze_rails) {
        is_pinned_ = true;
    } else if (frame.kind == rpc::Kind::halt_rails) {
        if (frame.as<rpc::HaltRails>().generation == epoch_.number && unhalted_.erase(node) != 0 &&
            unhalted_.empty()) {
            begin_epoch();
        }
    } else if (frame.kind == rpc::Kind::rail_error) {
        const auto mishap = frame.as<rpc::RailError>();
        if (mishap.generation == epoch_.number &&
            std::exchange(mishap_epoch_, mishap.generation) != mishap.generation) {
            const Duration delay =
                time_for_better_story + std::min(renewing_for_, link_timeout_ - renewing_for_);
            mishap_grace_ = loop_.after(delay, [this, mishap] { on_mishap(mishap); });
        }
    } else {
        return false;
    }
    return true;
}

void FailoverManager::adjourn()
{
    is_running_ = is_acting_soon_ = is_testing_doubts_ = false;
    being_proved_ = 0;
    action_ = {};
}

void FailoverManager::resume()
{
    if (std::exchange(is_running_, true)) {
        return;
    }
    if (mishap_epoch_ == epoch_.number) {
        halt();
    }
    for (const plan::NicPort& port : ports_that(&History::is_out)) {
        hold(port);
    }
    prove_spares();
    act_soon();
}

// Silence towards a port that the job has already left says nothing against this one.
void FailoverManager::on_outage(const diagnose::Outage& outage)
{
    const std::optional<plan::NicPort>& partner = outage.partner;
    if (!outage.is_certain && partner && ports_[*partner].is_told && !ports_[outage].is_out) {
        return;
    }
    ports_[outage].is_faulty = true;
    put_out(outage, outage.text, partner);
}

bool FailoverManager::is_survivable(const diagnose::Outage& outage) const
{
    return is_acting_soon_ || !is_in_use(outage) ||
           (!outage.is_certain && outage.partner && !is_in_use(*outage.partner));
}

void FailoverManager::on_mishap(const rpc::RailError& mishap)
{
    if (mishap.generation != epoch_.number || !is_running_) {
        return;
    }
    const std::string cause = fmt::format("{} failed for rank {}: {}", name_of(mishap.nic_port), mishap.rank,
                                          mishap.text.substr(0, mishap.text.find('\n')));
    const bool can_reopen = !is_pinned_ && !(choice_.opaque() && mishap.nic_port.rail == 0);
    if ((mishap.blames_nic_port || !can_reopen) && can_do_without({mishap.nic_port})) {
        put_out(mishap.nic_port, cause, std::nullopt);
    } else if (can_reopen && renewing_for_ < link_timeout_ / 2) {
        renewing_for_ = time_for_better_story + 2 * renewing_for_;
        renewals_expiry_ = loop_.after(link_timeout_ + renewals_count_for, [this] { renewing_for_ = {}; });
        tell(cause + "; traffic continues on new connections");
        halt();
    } else {
        vigil_.accuse({mishap.rank, mishap.peer,
                       fmt::format("{}: {}", roster_.describe({mishap.rank}), mishap.text),
                       mishap.nic_port.rail});
    }
}

void FailoverManager::put_out(const plan::NicPort& port, std::string cause,
                              std::optional<plan::NicPort> partner)
{
    History& history = ports_[port];
    history.is_out = history.is_unsound = true;
    history.strikes++;
    history.cause = std::move(cause);
    history.partner = partner;
    hold(port);
    act_soon();
}

void FailoverManager::restore(const plan::NicPort& port)
{
    History& history = ports_.at(port);
    history.is_out = history.is_unsound = history.is_due = false;
    history.timer = loop_.after(strikes_count_for, [&history] { history.strikes = 0; });
    if (std::exchange(history.is_told, false)) {
        restored_.push_back(port);
    }
    act_soon();
}

void FailoverManager::act_soon()
{
    if (is_running_ && !std::exchange(is_acting_soon_, true)) {
        action_ = loop_.after(time_to_gather, [this] {
            is_acting_soon_ = false;
            reroute();
            test_due_ports();
        });
    }
}

// With no way round, the job stays where it is: the fault may pass before the vigil's patience does.
void FailoverManager::reroute()
{
    const Ports out = ports_that(&History::is_out);
    std::optional<plan::Routing> routing = route(out);
    for (const auto state : {&History::is_unsound, &History::is_faulty}) { // damping gives way to need
        if (const Ports kept_out = ports_that(state); !routing && (routing = route(kept_out))) {
            for (const plan::NicPort& port : out) {
                if (!kept_out.contains(port)) {
                    restore(port);
                }
            }
        }
    }
    if (!routing) {
        prove_spares();
        return;
    }
    const bool has_moved = std::exchange(epoch_.routing, *routing) != *routing;
    if (has_moved) {
        halt();
    }
    tell_changes(has_moved);
}

FailoverManager::Ports FailoverManager::ports_that(bool History::*state) const
{
    Ports ports;
    for (const auto& [port, history] : ports_) {
        if (history.*state) {
            ports.insert(port);
        }
    }
    return ports;
}

// An endpoint with an opaque address cannot be opened again where its peers would look for it.
std::optional<plan::Routing> FailoverManager::route(const Ports& out) const
{
    std::optional<plan::Routing> routing = planner::route_around(choice_, proved_, out);
    if (choice_.opaque() && (epoch_.number != 0 || routing != epoch_.routing)) {
        routing = planner::route_around(choice_, proved_ & ~plan::bit(0), out);
    }
    return is_pinned_ && routing != epoch_.routing ? std::nullopt : routing;
}

bool FailoverManager::can_do_without(Ports ports) const
{
    ports.merge(ports_that(&History::is_unsound));
    return route(ports).has_value();
}

void FailoverManager::halt()
{
    if (!unhalted_.empty()) {
        return; // the epoch that is about to begin takes the latest routing
    }
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        unhalted_.insert(NodeId{index});
    }
    std::erase_if(tested_, [](const auto& entry) { return entry.second != Instant{}; });
    roster_.broadcast(rpc::HaltRails{++epoch_.number});
    halt_deadline_ = loop_.after(time_to_halt, [this] { begin_epoch(); });
}

void FailoverManager::begin_epoch()
{
    unhalted_.clear();
    halt_deadline_ = {};
    roster_.broadcast(epoch_);
}

void FailoverManager::tell_changes(bool has_moved)
{
    std::vector<std::string> back;
    const bool is_used = std::ranges::any_of(restored_, [this](const auto& port) { return is_in_use(port); });
    for (const plan::NicPort& port : std::exchange(restored_, {})) {
        back.push_back(name_of(port));
    }
    if (!back.empty()) {
        tell(fmt::format("{} {} again, and {}", list_some(back, ", "), back.size() == 1 ? "works" : "work",
                         is_used ? "the job has taken it back" : "the job has it standing by"));
    }

    std::vector<std::string> causes;
    std::vector<std::string> remaining;
    for (auto& [port, history] : ports_) {
        if (!history.is_out || std::exchange(history.is_told, true)) {
            continue;
        }
        const bool is_mirror = history.partner && *history.partner < port &&
                               ports_.contains(*history.partner) && ports_.at(*history.partner).is_out &&
                               ports_.at(*history.partner).partner == port;
        if (!is_mirror || causes.empty()) { // both ends of a silent path have the same to say
            add_once(causes, history.cause);
        }
        const auto next = NodeId((plan::index_of(port.node) + 1) % roster_.size());
        for (const auto& way : ways_between({port.node, 0}, {next, 0})) {
            add_once(remaining, interface_at(way.first).short_name());
        }
    }
    if (!causes.empty()) {
        tell(fmt::format("{}; {} {}", list_some(causes, "; "),
                         has_moved ? "traffic continues on" : "the job has no need of it while it has",
                         list_some(remaining, ", ")));
    }
}

void FailoverManager::tell(const std::string& line)
{
    report(line);
    os::log_to_syslog(line);
    vigil_.note(line);
}

bool FailoverManager::is_in_use(const plan::NicPort& port) const
{
    return (epoch_.routing.rails & plan::bit(port.rail)) != 0 &&
           !std::ranges::binary_search(epoch_.routing.disabled, port);
}

std::vector<plan::PortPair> FailoverManager::ways_between(plan::Location from, plan::Location to) const
{
    const plan::Rails& rails = choice_.rails();
    const plan::Endpoints ours =
        plan::endpoints_of(rails, epoch_.routing, choice_.node_plan(from.node), from);
    const plan::Endpoints theirs = plan::endpoints_of(rails, epoch_.routing, choice_.node_plan(to.node), to);
    const plan::Bits shared = plan::endpoints_between(rails, ours, theirs);
    std::vector<plan::PortPair> ways;
    for (std::size_t position = 0; position < ours.size() && from.node != to.node; position++) {
        if ((shared & plan::bit(position)) != 0) {
            ways.emplace_back(*ours[position], *theirs[position]);
        }
    }
    return ways;
}

const plan::Interface& FailoverManager::interface_at(const plan::NicPort& port) const
{
    const std::size_t node = plan::index_of(port.node);
    return choice_.network_of(choice_.rail(port.rail))
        .members_on(node)[port.nic]
        .interface_in(choice_.job().nodes.at(node));
}

std::string FailoverManager::name_of(const plan::NicPort& port) const
{
    return fmt::format("{} on {}", interface_at(port).label(), roster_.name_of(port.node));
}

} // namespace moor::hub
