#include "hub/failover_manager.hpp"

#include "planner/failover_routes.hpp"

#include <algorithm>
#include <iterator>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// A switch takes many ports down with it, and together they should cost one generation.
constexpr Duration reroute_delay = 20ms;

// An agent that takes longer to halt is taken to be cut off or stopped, and its ranks with it.
constexpr Duration halt_timeout = 500ms;

// A rank's error usually means that its peer has died or a link is down. The agents get this long to say so.
constexpr Duration rail_error_delay = 500ms;

// New connections on the same rails are tried, ever more slowly, for MOOR_LINK_TIMEOUT. The backoff is reset
// once there has been no attempt for that long and this much more.
constexpr Duration backoff_reset_delay = 30s;

} // namespace

FailoverManager::FailoverManager(const ProvedNetwork& network, HealthMonitor& health,
                                 ProbeScheduler& scheduler, Actions& actions)
    : layout_(network.layout),
      choice_(network.choice),
      link_timeout_(network.link_timeout),
      health_(health),
      scheduler_(scheduler),
      actions_(actions),
      text_(network),
      log_(network.choice, actions),
      disabled_(network, actions)
{
    prove_secondary_rails();
}

void FailoverManager::on_probe_outcome(const ProbeOutcome& outcome, Instant now)
{
    if (outcome.purpose == ProbePurpose::secondary_rail) {
        on_secondary_rail_probed(outcome);
    } else if (outcome.purpose == ProbePurpose::repaired_port) {
        if (disabled_.on_probe_outcome(outcome)) {
            schedule_reroute();
        }
    } else if (outcome.failed_trials.empty()) {
        on_redundant_paths_probed(outcome, now);
    }
}

void FailoverManager::on_timer(const Timer& timer)
{
    if (timer.kind == Timer::Kind::reroute) {
        is_reroute_scheduled_ = false;
        reroute();
        probe_repaired_ports();
    } else if (timer.kind == Timer::Kind::halt) {
        begin_generation();
    } else if (timer.kind == Timer::Kind::rail_error) {
        act_on_rail_error(*rail_error_);
    } else if (timer.kind == Timer::Kind::reconnect_backoff) {
        reconnect_backoff_ = {};
    } else if (disabled_.on_timer(timer.port)) {
        schedule_reroute();
    }
}

void FailoverManager::pause()
{
    is_running_ = false;
    is_reroute_scheduled_ = false;
    actions_.cancel_timer({Timer::Kind::reroute});
    rails_being_proved_ = 0;
    disabled_.forget_probes();
}

void FailoverManager::resume()
{
    if (std::exchange(is_running_, true)) {
        return;
    }
    if (rail_error_ && rail_error_->generation == generation_.number) { // that rank still needs new endpoints
        halt();
    }
    disabled_.restart_hold_times();
    prove_secondary_rails();
    schedule_reroute();
}

// This goes on while the ranks start. A rail that fails is tried again when the job has no other.
void FailoverManager::prove_secondary_rails()
{
    for (std::size_t rail = 1; rail < choice_.rails().count(); rail++) {
        if (((proved_rails_ | rails_being_proved_) & plan::bit(rail)) != 0 || is_frozen_) {
            continue;
        }
        ProbeTask task = {ProbePurpose::secondary_rail, static_cast<std::uint8_t>(rail), {}};
        for (const NodeId node : layout_.nodes()) {
            std::ranges::copy(choice_.paths_from(choice_.rail(rail), node), std::back_inserter(task.paths));
        }
        rails_being_proved_ |= plan::bit(rail);
        scheduler_.request(std::move(task));
    }
}

void FailoverManager::on_secondary_rail_probed(const ProbeOutcome& outcome)
{
    const std::uint8_t rail = outcome.rail;
    rails_being_proved_ &= ~plan::bit(rail);
    if (rails_being_proved_ == 0) {
        actions_.broadcast(rpc::Kind::standby_rails_probed);
    }
    if (outcome.failed_probes.empty() && outcome.failed_trials.empty()) {
        std::vector<plan::NodePlan> nodes;
        for (const NodeId id : layout_.nodes()) {
            const plan::NodePlan node = choice_.node_plan(id);
            nodes.push_back({node.name, {node.nic(rail, 0)}, {}, node.ports, node.probe_port});
        }
        health_.monitor_rail(rail, std::move(nodes), outcome.paths);
        proved_rails_ |= plan::bit(rail);
        schedule_reroute();
    } else if (choice_.rails().is_active(rail)) {
        log_.on_active_rail_unusable(outcome, text_.unusable_rail(outcome));
        announce(text_.unusable_rail(outcome));
    } else {
        health_.log_event(text_.unusable_rail(outcome));
    }
    start_if_ready();
}

void FailoverManager::start(const rpc::Packet& address_table)
{
    address_table_ = address_table;
    start_if_ready();
}

void FailoverManager::start_if_ready()
{
    const plan::Bits active = planner::route_around(choice_, ~plan::Bits{0}, {})->rails;
    if (address_table_ && (rails_being_proved_ & active) == 0) {
        generation_.routing.rails = proved_rails_ & active;
        begin_generation();
        actions_.broadcast(*std::exchange(address_table_, std::nullopt));
        is_running_ = true;
        schedule_reroute();
    }
}

void FailoverManager::on_outage_began(const diagnose::Outage& outage)
{
    if (disabled_.on_outage_began(outage)) {
        log_.note(outage, health_.blame(outage), outage.text);
        schedule_reroute();
    }
}

void FailoverManager::on_outage_ended(const diagnose::Outage& outage)
{
    if (disabled_.on_outage_ended(outage)) {
        schedule_reroute();
    }
}

bool FailoverManager::is_survivable(const diagnose::Outage& outage) const
{
    return is_reroute_scheduled_ || !is_in_use(outage) ||
           (!outage.is_certain && outage.partner && !is_in_use(*outage.partner));
}

void FailoverManager::on_path_suspect(const rpc::PathSuspect& suspect, Instant now)
{
    const plan::Placement& placement = layout_.placement;
    std::vector<RailPath> redundant;
    for (const auto& [from, to] :
         port_pairs_between(placement.location_of(suspect.from), placement.location_of(suspect.to))) {
        const RailPath path = {from.rail, plan::path_between(from, to)};
        if (can_do_without({from, to})) {
            redundant.push_back(path);
        } else {
            scheduler_.on_essential_path_stuck(path, suspect.has_worked, now);
        }
    }
    scheduler_.on_redundant_paths_stuck(redundant, now);
}

// A single failure may only mean that a prober was starved of CPU.
void FailoverManager::on_redundant_paths_probed(const ProbeOutcome& outcome, Instant now)
{
    for (const plan::Path& path : outcome.paths) {
        const plan::PortPair ends = plan::port_pair_of(outcome.rail, path);
        const auto& [from, to] = ends;
        const plan::FailedProbe* failure = outcome.failure_of(path);
        const bool has_failed_before = failed_once_.erase(ends) != 0;
        if (failure == nullptr) {
            health_.on_probe_passed(outcome.rail, path);
        } else if (!is_in_use(from) || !is_in_use(to)) {
            continue;
        } else if (!can_do_without({from, to})) {
            scheduler_.probe_essential_path({outcome.rail, path});
        } else if (!has_failed_before) {
            failed_once_.insert(ends);
            scheduler_.probe_redundant_path({outcome.rail, path}, now);
        } else {
            const std::string cause = text_.failed_probe(outcome.rail, *failure);
            log_.note(outcome.rail, *failure, cause);
            disabled_.disable(from, cause, to);
            disabled_.disable(to, cause, from);
            schedule_reroute();
        }
    }
}

// Only the first error of a generation counts, since any new generation gives all ranks new endpoints.
void FailoverManager::on_rail_error(rpc::RailError error)
{
    if (error.generation != generation_.number ||
        (rail_error_ && rail_error_->generation == error.generation)) {
        return;
    }
    rail_error_ = std::move(error);
    actions_.start_timer({Timer::Kind::rail_error},
                         rail_error_delay + std::min(reconnect_backoff_, link_timeout_ - reconnect_backoff_));
}

// Leaves the rank's port, or else reconnects on the same rails, or else gives up.
void FailoverManager::act_on_rail_error(const rpc::RailError& error)
{
    if (error.generation != generation_.number || !is_running_) {
        return;
    }
    const bool can_reopen = !is_frozen_ && !(choice_.opaque() && error.nic_port.rail == 0);
    if ((error.blames_nic_port || !can_reopen) && can_do_without({error.nic_port})) {
        log_.note(error, text_.rail_error(error));
        disabled_.disable(error.nic_port, text_.rail_error(error), std::nullopt);
        schedule_reroute();
    } else if (can_reopen && reconnect_backoff_ < link_timeout_ / 2) {
        reconnect_backoff_ = rail_error_delay + 2 * reconnect_backoff_;
        actions_.start_timer({Timer::Kind::reconnect_backoff}, link_timeout_ + backoff_reset_delay);
        log_.on_reconnecting(text_.rail_error(error));
        announce(text_.reconnecting(error));
        halt();
    } else {
        health_.on_link_fault({error.rank, error.peer, text_.fatal_rail_error(error), error.nic_port.rail});
    }
}

void FailoverManager::probe_repaired_ports()
{
    if (is_frozen_) {
        return;
    }
    for (ProbeTask& task : disabled_.take_due_probes()) {
        scheduler_.request(std::move(task));
    }
}

void FailoverManager::schedule_reroute()
{
    if (is_running_ && !std::exchange(is_reroute_scheduled_, true)) {
        actions_.start_timer({Timer::Kind::reroute}, reroute_delay);
    }
}

// If no route avoids all disabled ports, the held ones are taken back early: first those whose outage has
// ended, and then all that have no outage. If that fails too, the job stays where it is, since the fault may
// pass before MOOR_LINK_TIMEOUT does.
void FailoverManager::reroute()
{
    const Ports disabled = disabled_.all();
    std::optional<plan::Routing> routing = route_avoiding(disabled);
    for (const Ports& avoided : {disabled_.unrepaired(), disabled_.faulty()}) {
        if (!routing && (routing = route_avoiding(avoided))) {
            for (const plan::NicPort& port : disabled) {
                if (!avoided.contains(port)) {
                    disabled_.enable(port);
                    schedule_reroute();
                }
            }
        }
    }
    if (!routing) {
        prove_secondary_rails();
        return;
    }
    const bool has_moved = std::exchange(generation_.routing, *routing) != *routing;
    if (has_moved) {
        halt();
    }
    announce_changes(has_moved);
}

// An endpoint with an opaque address cannot be reopened where its peers would look for it. So any new
// generation leaves such a first rail for good.
std::optional<plan::Routing> FailoverManager::route_avoiding(const Ports& ports) const
{
    std::optional<plan::Routing> routing = planner::route_around(choice_, proved_rails_, ports);
    if (choice_.opaque() && (generation_.number != 0 || routing != generation_.routing)) {
        routing = planner::route_around(choice_, proved_rails_ & ~plan::bit(0), ports);
    }
    return is_frozen_ && routing != generation_.routing ? std::nullopt : routing;
}

bool FailoverManager::can_do_without(Ports ports) const
{
    ports.merge(disabled_.unrepaired());
    return route_avoiding(ports).has_value();
}

void FailoverManager::halt()
{
    if (!not_yet_halted_.empty()) {
        return; // the generation that is about to begin takes the latest routing
    }
    const std::vector<NodeId> nodes = layout_.nodes();
    not_yet_halted_.insert(nodes.begin(), nodes.end());
    scheduler_.forget_redundant_probes();
    actions_.broadcast(rpc::HaltRails{++generation_.number});
    actions_.start_timer({Timer::Kind::halt}, halt_timeout);
}

void FailoverManager::on_halted(NodeId node, std::uint32_t generation)
{
    if (generation == generation_.number && not_yet_halted_.erase(node) != 0 && not_yet_halted_.empty()) {
        begin_generation();
    }
}

void FailoverManager::begin_generation()
{
    not_yet_halted_.clear();
    actions_.cancel_timer({Timer::Kind::halt});
    actions_.broadcast(generation_);
}

bool FailoverManager::is_in_use(const plan::NicPort& port) const
{
    return (generation_.routing.rails & plan::bit(port.rail)) != 0 &&
           !std::ranges::binary_search(generation_.routing.disabled, port);
}

// The ports that two ranks use to talk under the present routing.
std::vector<plan::PortPair> FailoverManager::port_pairs_between(plan::Location from, plan::Location to) const
{
    const plan::Rails& rails = choice_.rails();
    const plan::Routing& routing = generation_.routing;
    const plan::Endpoints ours = plan::endpoints_of(rails, routing, choice_.node_plan(from.node), from);
    const plan::Endpoints theirs = plan::endpoints_of(rails, routing, choice_.node_plan(to.node), to);
    const plan::Bits shared = plan::endpoints_between(rails, ours, theirs);
    std::vector<plan::PortPair> pairs;
    for (std::size_t position = 0; position < ours.size() && from.node != to.node; position++) {
        if ((shared & plan::bit(position)) != 0) {
            pairs.emplace_back(*ours[position], *theirs[position]);
        }
    }
    return pairs;
}

void FailoverManager::announce_changes(bool has_moved)
{
    if (const std::vector<plan::NicPort> enabled = disabled_.take_newly_enabled(); !enabled.empty()) {
        const bool is_used =
            std::ranges::any_of(enabled, [this](const auto& port) { return is_in_use(port); });
        announce(text_.ports_enabled(enabled, is_used));
    }
    const DisabledPorts::NewlyDisabled disabled = disabled_.take_newly_disabled();
    std::vector<plan::NicPort> remaining;
    for (const plan::NicPort& port : disabled.ports) {
        const auto next = NodeId((plan::index_of(port.node) + 1) % layout_.node_count());
        for (const auto& [own, other] : port_pairs_between({port.node, 0}, {next, 0})) {
            remaining.push_back(own);
        }
    }
    log_.on_rerouted(generation_.routing, has_moved, disabled_.all(), remaining);
    if (!disabled.causes.empty()) {
        announce(text_.ports_disabled(disabled.causes, remaining, has_moved));
    }
}

void FailoverManager::announce(const std::string& line)
{
    actions_.report(line);
    health_.log_event(line);
}

} // namespace moor::hub
