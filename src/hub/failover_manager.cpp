#include "hub/failover_manager.hpp"

#include "planner/failover_routes.hpp"

#include <algorithm>

namespace moor::hub {
namespace {

using Outcome = PathReporter::Outcome;

// A switch takes many ports down with it, and together they should cost one advice and one line.
constexpr Duration reroute_delay = std::chrono::milliseconds(20);

} // namespace

FailoverManager::FailoverManager(const ProvedNetwork& network, HealthMonitor& health,
                                 ProbeScheduler& scheduler, PathReporter& reporter, Actions& actions)
    : layout_(network.layout),
      choice_(network.choice),
      health_(health),
      scheduler_(scheduler),
      reporter_(reporter),
      actions_(actions),
      text_(network),
      log_(network.choice, actions),
      disabled_(network, actions),
      prover_(network, health, scheduler, actions)
{
}

void FailoverManager::start(const rpc::Packet& address_table)
{
    address_table_ = address_table;
    start_if_ready();
}

void FailoverManager::start_if_ready()
{
    plan::Bits active = 0;
    for (std::size_t rail = 0; rail < choice_.rails().count(); rail++) {
        active |= choice_.rails().is_active(rail) ? plan::bit(rail) : 0;
    }
    if (!address_table_ || (prover_.pending() & active) != 0) {
        return;
    }
    advice_ = routing_ = {prover_.proved() & active};
    actions_.broadcast(rpc::RailAdvice{advice_});
    is_running_ = true;
    reroute();
    actions_.broadcast(*std::exchange(address_table_, std::nullopt));
}

void FailoverManager::on_probe_outcome(const ProbeOutcome& outcome)
{
    if (outcome.purpose == ProbePurpose::secondary_rail) {
        if (prover_.on_probe_outcome(outcome)) {
            schedule_reroute();
        }
        start_if_ready();
    } else if (outcome.purpose == ProbePurpose::repaired_port) {
        if (disabled_.on_probe_outcome(outcome)) {
            schedule_reroute();
        }
    } else if (outcome.failed_trials.empty()) {
        on_silent_paths_probed(outcome);
    }
}

// A path that the job cannot do without gets the whole link timeout, and a diagnosis.
void FailoverManager::on_silent_paths_probed(const ProbeOutcome& outcome)
{
    for (const plan::Path& path : outcome.paths) {
        const plan::PortPair ends = plan::port_pair_of(outcome.rail, path);
        if (outcome.failure_of(path) == nullptr) {
            health_.on_probe_passed(outcome.rail, path);
        } else if (is_in_use(ends.first) && is_in_use(ends.second) &&
                   !has_way_round(ends, prover_.proved())) {
            scheduler_.probe_essential_path({outcome.rail, path});
        }
    }
}

void FailoverManager::on_timer(const Timer& timer)
{
    if (timer.kind == Timer::Kind::reroute) {
        reroute_if_scheduled();
    } else if (timer.kind == Timer::Kind::rail_retry ? prover_.on_timer(timer.port.rail)
                                                     : disabled_.on_timer(timer.port)) {
        schedule_reroute();
    }
}

// The job may be about to end, so a fault that is known is announced first.
void FailoverManager::pause()
{
    if (is_reroute_scheduled_) {
        reroute();
    }
    is_running_ = false;
    is_reroute_scheduled_ = false;
    prover_.pause();
    disabled_.forget_probes();
}

void FailoverManager::resume()
{
    if (!std::exchange(is_running_, true)) {
        disabled_.restart_hold_times();
        prover_.resume();
        schedule_reroute();
    }
}

void FailoverManager::take_faults_of_unproved_rails(NodeId node, rpc::HealthReport& report)
{
    prover_.take_faults(node, report.faults);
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
    if (is_reroute_scheduled_ || !is_in_use(outage)) {
        return true;
    }
    return !outage.is_certain && outage.partner &&
           (!is_in_use(*outage.partner) || has_way_round({outage, *outage.partner}, prover_.proved()));
}

// A standby that is still being proved counts, since the rank will report again if it stays stuck.
void FailoverManager::on_path_suspect(const rpc::PathSuspect& suspect, Instant now)
{
    const plan::Placement& placement = layout_.placement;
    for (const plan::PortPair& ends :
         port_pairs_between(placement.location_of(suspect.from), placement.location_of(suspect.to))) {
        if (!has_way_round(ends, prover_.proved() | prover_.pending())) {
            scheduler_.on_essential_path_stuck({ends.first.rail, plan::path_between(ends.first, ends.second)},
                                               suspect.has_worked, now);
        }
    }
}

// A pair that is stuck on every rail has probably lost a node. So it counts only against a NIC that has a
// sibling, which the ranks would not try by themselves.
void FailoverManager::locate_path_faults()
{
    reroute_if_scheduled();
    forget_explained_paths();
    for (const Outcome outcome : {Outcome::left, Outcome::stuck}) {
        std::vector<PathFault> located = reporter_.evidence(outcome).common_ports(health_.elapsed());
        for (const PathFault& fault : located) {
            suspected_at_[fault.port] = health_.elapsed();
        }
        if (outcome == Outcome::stuck) {
            std::erase_if(located, [this](const PathFault& fault) { return !has_other_nic(fault.port); });
        }
        disable_for(located);
        disable_for(guess_nics(outcome));
    }
}

// Both ends of each path that shows nothing more, if only the advice can make its ranks take another NIC. An
// end that stays in service is remembered, so that it cannot get one healthy peer after another disabled.
std::vector<PathFault> FailoverManager::guess_nics(Outcome outcome)
{
    std::vector<PathFault> faults;
    std::set<NodeId> nodes; // each gives up one NIC at a time
    for (const rpc::PathEvent& event : reporter_.evidence(outcome).unread()) {
        const plan::NicPort peer_port = event.peer_port.value_or(event.port);
        if ((outcome == Outcome::left && event.now_on.rail == 0) || is_suspected(event.port) ||
            is_suspected(peer_port) || (!has_other_nic(event.port) && !has_other_nic(peer_port))) {
            continue;
        }
        for (const plan::NicPort& end : {event.port, peer_port}) {
            if (has_other_nic(end) && nodes.insert(end.node).second) {
                faults.push_back({end, event});
            } else {
                suspected_at_[end] = health_.elapsed();
            }
        }
    }
    return faults;
}

bool FailoverManager::is_suspected(const plan::NicPort& port) const
{
    const auto found = suspected_at_.find(port);
    return found != suspected_at_.end() && health_.elapsed() - found->second < PathEvidence::lifetime;
}

bool FailoverManager::has_other_nic(const plan::NicPort& port) const
{
    for (std::size_t nic = 0; nic < choice_.nic_count(port.rail, port.node); nic++) {
        const plan::NicPort other = {port.node, port.rail, static_cast<std::uint8_t>(nic)};
        if (other != port && !std::ranges::binary_search(advice_.disabled, other)) {
            return true;
        }
    }
    return false;
}

// If the job could not do without those ports, the PathReporter only names them.
void FailoverManager::disable_for(const std::vector<PathFault>& faults)
{
    Ports out = disabled_.unrepaired();
    for (const PathFault& fault : faults) {
        out.insert(fault.port);
    }
    if (faults.empty() || !is_running_ || !route_avoiding(out)) {
        return;
    }
    for (const PathFault& fault : faults) {
        const std::string cause = text_.path_fault(fault);
        log_.note(fault, cause);
        suspected_at_.erase(fault.port);
        disabled_.disable(fault.port, cause, fault.other_end());
    }
    have_ranks_moved_ = true;
    reroute();
}

void FailoverManager::forget_explained_paths()
{
    const auto is_explained = [this](const plan::NicPort& port) {
        return disabled_.is_unrepaired(port) || std::ranges::binary_search(advice_.disabled, port);
    };
    for (const Outcome outcome : {Outcome::left, Outcome::stayed, Outcome::stuck}) {
        reporter_.evidence(outcome).forget(is_explained);
    }
}

void FailoverManager::schedule_reroute()
{
    if (is_running_ && !std::exchange(is_reroute_scheduled_, true)) {
        actions_.start_timer({Timer::Kind::reroute}, reroute_delay);
    }
}

void FailoverManager::reroute_if_scheduled()
{
    if (!std::exchange(is_reroute_scheduled_, false)) {
        return;
    }
    reroute();
    for (ProbeTask& task : disabled_.take_due_probes()) {
        scheduler_.request(std::move(task));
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
                }
            }
        }
    }
    if (!routing) {
        advise({prover_.proved(), advice_.disabled});
        prover_.retry_now();
        return;
    }
    const Ports avoided = planner::with_their_subnets(choice_, disabled_.all());
    advise({prover_.proved(), {avoided.begin(), avoided.end()}});
    const bool has_moved = std::exchange(routing_, *routing) != *routing;
    announce_changes(std::exchange(have_ranks_moved_, false) || has_moved);
    forget_explained_paths();
}

void FailoverManager::advise(plan::Routing advice)
{
    if (advice != advice_) {
        advice_ = std::move(advice);
        actions_.broadcast(rpc::RailAdvice{advice_});
    }
}

std::optional<plan::Routing> FailoverManager::route_avoiding(const Ports& ports) const
{
    return planner::route_around(choice_, prover_.proved(), ports);
}

// Whether the two nodes have another pair of ports on those rails, of which neither is known to be broken.
bool FailoverManager::has_way_round(const plan::PortPair& path, plan::Bits rails) const
{
    const auto working_nics = [this](NodeId node, std::uint8_t rail) {
        std::size_t count = 0;
        for (std::size_t nic = 0; nic < choice_.nic_count(rail, node); nic++) {
            count += disabled_.is_unrepaired({node, rail, static_cast<std::uint8_t>(nic)}) ? 0 : 1;
        }
        return count;
    };
    const auto& [from, to] = path;
    std::size_t pairs = 0;
    for (std::size_t rail = 0; rail < choice_.rails().count(); rail++) {
        if ((rails & plan::bit(rail)) != 0) {
            pairs += working_nics(from.node, rail) * working_nics(to.node, rail);
        }
    }
    const bool counts_itself = !disabled_.is_unrepaired(from) && !disabled_.is_unrepaired(to);
    return pairs > (counts_itself ? 1 : 0);
}

bool FailoverManager::is_in_use(const plan::NicPort& port) const
{
    return (routing_.rails & plan::bit(port.rail)) != 0 &&
           !std::ranges::binary_search(routing_.disabled, port);
}

// The ports that two ranks use to talk if they follow the advice.
std::vector<plan::PortPair> FailoverManager::port_pairs_between(plan::Location from, plan::Location to) const
{
    const plan::Rails& rails = choice_.rails();
    const plan::Endpoints ours = plan::endpoints_of(rails, routing_, choice_.node_plan(from.node), from);
    const plan::Endpoints theirs = plan::endpoints_of(rails, routing_, choice_.node_plan(to.node), to);
    const plan::Bits shared = plan::endpoints_between(rails, ours, theirs);
    std::vector<plan::PortPair> pairs;
    for (std::size_t position = 0; position < ours.size(); position++) {
        if ((shared & plan::bit(position)) != 0) {
            pairs.emplace_back(*ours[position], *theirs[position]);
        }
    }
    return pairs;
}

// Ranks often leave a port before the hub can tell that it is at fault. The user then has a line already.
void FailoverManager::announce_changes(bool has_moved)
{
    if (const std::vector<plan::NicPort> enabled = disabled_.take_newly_enabled(); !enabled.empty()) {
        const bool is_used =
            std::ranges::any_of(enabled, [this](const auto& port) { return is_in_use(port); });
        const std::string line = text_.ports_enabled(enabled, is_used);
        actions_.report(line);
        health_.log_event(line);
    }
    const DisabledPorts::NewlyDisabled disabled = disabled_.take_newly_disabled();
    std::vector<plan::NicPort> remaining;
    for (const plan::NicPort& port : disabled.ports) {
        const auto next = NodeId((plan::index_of(port.node) + 1) % layout_.node_count());
        for (const auto& [own, other] : port_pairs_between({port.node, 0}, {next, 0})) {
            remaining.push_back(own);
        }
    }
    log_.on_rerouted(routing_, has_moved, disabled_.all(), remaining);
    if (disabled.causes.empty()) {
        return;
    }
    const std::string line =
        has_moved ? text_.moved(disabled.causes, remaining) : text_.not_needed(disabled.causes, remaining);
    const Ports named = reporter_.evidence(Outcome::left).named_ports(health_.elapsed());
    if (!std::ranges::includes(named, disabled.ports)) {
        actions_.report(line);
    }
    health_.log_event(line);
}

} // namespace moor::hub
