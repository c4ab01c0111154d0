#include "hub/blame.hpp"

#include "diagnose/candidate_fault.hpp"
#include "diagnose/probe_failure.hpp"
#include "hub/fault_locator.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::hub {
namespace {

using history::Fault;
using history::Part;

const std::string& node_name(const planner::NetworkChoice& choice, NodeId node)
{
    return choice.job().nodes.at(plan::index_of(node)).name;
}

Fault fault_at(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
               const plan::NicPort& port, std::string seen)
{
    return {Part::port, node_name(choice, port.node),
            choice.interface_at(candidate, port.node, port.nic).short_name(), std::move(seen)};
}

Fault suspect_at(const planner::NetworkChoice& choice, const plan::NicPort& port, std::string seen)
{
    Fault fault = fault_at(choice, choice.rail(port.rail), port, std::move(seen));
    fault.is_certain = false;
    return fault;
}

std::string seen_in(const plan::FailedProbe& probe)
{
    return fmt::format("failed a probe ({})", name_of(probe.symptom));
}

Fault blame_link(const std::string& node, const plan::Interface& interface)
{
    return {interface.state == plan::LinkState::unplugged ? Part::cable : Part::port, node,
            interface.short_name(), planner::describe(interface.state)};
}

// What all of a job's nodes have in common lies with the job or the site, and singles out none of them.
std::vector<Fault> unless_on_all_nodes(const planner::NetworkChoice& choice, std::vector<Fault> faults)
{
    std::set<std::string_view> nodes;
    for (const Fault& fault : faults) {
        nodes.insert(fault.node);
    }
    return nodes.size() == choice.job().nodes.size() ? std::vector<Fault>() : std::move(faults);
}

std::vector<Fault> blame_obstacle(const planner::NetworkChoice& choice, const planner::Candidate& candidate)
{
    using planner::Obstacle;
    std::vector<Fault> faults;
    for (const auto& [id, member] : candidate.obstructed) {
        const plan::NodeRecord& node = choice.job().nodes[plan::index_of(id)];
        const plan::Interface& interface = member.interface_in(node);
        if (candidate.obstacle == Obstacle::link_down) {
            faults.push_back(blame_link(node.name, interface));
        } else if (candidate.obstacle == Obstacle::no_provider) {
            faults.push_back({Part::node, node.name, "", "lacks the provider " + candidate.provider});
        } else {
            faults.push_back({Part::port, node.name, interface.short_name(),
                              candidate.obstacle == Obstacle::no_address ? "has no usable address"
                              : candidate.obstacle == Obstacle::no_access
                                  ? "has a device file that the user cannot open"
                                  : "is not offered for " + candidate.provider});
        }
    }
    return candidate.obstacle == Obstacle::link_down ? faults
                                                     : unless_on_all_nodes(choice, std::move(faults));
}

std::vector<Fault> blame_candidate(const planner::NetworkChoice& choice, const planner::Candidate& candidate)
{
    if (candidate.known_fault) {
        return blame_obstacle(choice, candidate);
    }
    const plan::RoundResult& round = choice.job().rounds[*choice.outcome_of(candidate).round];
    if (diagnose::diagnose_lock_limits(choice.job(), round)) {
        return {};
    }
    if (!round.votes[0].trial) {
        return blame_probes(choice, candidate, diagnose::failed_probes(round));
    }
    std::vector<plan::NicPort> unopened;
    unopened.reserve(round.votes.size());
    for (const plan::Vote& vote : round.votes) {
        unopened.push_back({vote.node, 0, vote.trial->nic});
    }
    return blame_trials(choice, candidate, unopened);
}

// The FaultLocator's verdict, with each probe that passed in the place of a heartbeat.
std::vector<diagnose::Outage> locate(const planner::NetworkChoice& choice,
                                     const planner::Candidate& candidate,
                                     std::span<const plan::FailedProbe> probes)
{
    std::vector<plan::Path> paths;
    rpc::HealthReport report;
    for (std::uint32_t node = 0; node < choice.job().nodes.size(); node++) {
        for (const plan::Path& path : choice.paths_from(candidate, NodeId{node})) {
            paths.push_back(path);
            report.paths.push_back({0, path, rpc::PathState::alive});
        }
    }
    FaultLocator locator(choice.job().nodes.size());
    locator.set_paths(0, paths);
    locator.on_report(NodeId{}, report);
    for (const plan::FailedProbe& probe : probes) {
        locator.on_probe_failed(0, probe.path, {});
    }
    return locator.outages([](NodeId) { return AgentState::responsive; });
}

} // namespace

Fault blame_outage(const diagnose::Outage& outage, const diagnose::PortView& end)
{
    if (end.has_vanished) {
        return {Part::node, end.node, "", history::vanished};
    }
    if (outage.cause == diagnose::Outage::Cause::silent) {
        return {Part::cable, end.node, end.interface.short_name(),
                outage.is_certain ? "has fallen silent" : "is on a silent path", outage.is_certain};
    }
    const bool is_unplugged = outage.finding.seen == planner::describe(plan::LinkState::unplugged);
    return {is_unplugged ? Part::cable : Part::port, end.node, end.interface.short_name(),
            outage.finding.seen};
}

std::vector<Fault> suspect_ends(const planner::NetworkChoice& choice, std::uint8_t rail,
                                const plan::FailedProbe& probe)
{
    const auto [from, to] = plan::port_pair_of(rail, probe.path);
    return {suspect_at(choice, from, seen_in(probe)), suspect_at(choice, to, seen_in(probe))};
}

// One rank's trouble, or a firewall's, also breaks all connections of a port. So only silence or slowness on
// several paths makes it certain that the port is at fault.
std::vector<Fault> blame_paths(const planner::NetworkChoice& choice, const PathFault& fault)
{
    using Cause = rpc::PathEvent::Cause;
    const rpc::PathEvent& event = fault.event;
    const bool is_slow = event.cause == Cause::slow;
    const bool points_to_network = is_slow || event.cause == Cause::silent;
    if (fault.is_located() && points_to_network) {
        return {fault_at(choice, choice.rail(fault.port.rail), fault.port,
                         is_slow ? "is slow on several paths" : "has stalled on several paths")};
    }
    const std::string seen = is_slow             ? "is on a slow path"
                             : points_to_network ? "is on a silent path"
                                                 : failed_connection;
    std::vector<Fault> faults = {suspect_at(choice, fault.port, seen)};
    if (const auto other = fault.other_end(); other && !fault.is_located()) {
        faults.push_back(suspect_at(choice, *other, seen));
    }
    return faults;
}

std::vector<Fault> blame_probes(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                                std::span<const plan::FailedProbe> probes)
{
    std::vector<diagnose::Outage> outages = locate(choice, candidate, probes);

    // A port that fails in one direction only, as behind a firewall, counts as working for the locator.
    const diagnose::NodeSet suspects = diagnose::suspects_of(choice.job(), probes);
    if (std::ranges::none_of(outages, &diagnose::Outage::is_certain) && suspects.size() == 1 &&
        choice.job().nodes.size() > 2) {
        for (diagnose::Outage& outage : outages) {
            outage.is_certain = suspects.contains(outage.node);
        }
    }
    if (std::ranges::any_of(outages, &diagnose::Outage::is_certain)) {
        std::erase_if(outages, [](const diagnose::Outage& outage) { return !outage.is_certain; });
    }

    // Only a port that does not even answer ARP points to its cable.
    std::map<plan::NicPort, const plan::FailedProbe*> probe_at;
    std::set<plan::NicPort> silent;
    for (const plan::FailedProbe& probe : probes) {
        const auto [from, to] = plan::port_pair_of(0, probe.path);
        probe_at.emplace(from, &probe);
        probe_at[to] = &probe;
        if (probe.neighbour == plan::NeighbourState::silent) {
            silent.insert(to);
        }
    }
    std::vector<Fault> faults;
    for (const diagnose::Outage& outage : outages) {
        const bool is_silent = silent.contains(outage);
        Fault& fault = faults.emplace_back(
            fault_at(choice, candidate, outage,
                     is_silent && outage.is_certain ? "does not answer ARP" : seen_in(*probe_at.at(outage))));
        fault.part = is_silent ? Part::cable : Part::port;
        fault.is_certain = outage.is_certain;
    }
    return faults;
}

std::vector<Fault> blame_trials(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                                std::span<const plan::NicPort> unopened)
{
    std::vector<Fault> faults;
    for (const plan::NicPort& port : unopened) {
        faults.push_back(fault_at(choice, candidate, port, "cannot be opened by " + candidate.provider));
    }
    return unless_on_all_nodes(choice, std::move(faults));
}

std::optional<history::Event> event_at_start(const planner::NetworkChoice& choice)
{
    if (!choice.job().spans_nodes()) {
        return std::nullopt;
    }
    history::Event event = {history::EventKind::ended, ""};
    std::set<std::pair<std::string, std::string>> named_ports;
    const auto add = [&](const std::vector<Fault>& faults, const std::string& cause) {
        event.cause = event.cause.empty() ? join(split(cause, " \n"), " ") : event.cause;
        for (const Fault& fault : faults) {
            if (named_ports.emplace(fault.node, fault.port).second) {
                event.faults.push_back(fault);
            }
        }
    };
    for (const auto& [candidate, finding] : diagnose::failed_candidates(choice)) {
        // In place of a dead port, the planner may try one of that node's that is on another network.
        const bool is_guess =
            !event.faults.empty() && !candidate->known_fault && !choice.network_of(*candidate).one_subnet;
        add(is_guess ? std::vector<Fault>() : blame_candidate(choice, *candidate), finding.seen);
    }
    if (choice.current() != nullptr) {
        for (const auto& [node, interface] : diagnose::dead_nics(choice)) {
            const Fault fault = blame_link(node_name(choice, node), *interface);
            add({fault}, fmt::format("{} {} on {}", interface->label(), fault.seen, fault.node));
        }
        event.kind = history::EventKind::fell_back;
        event.provider = choice.provider();
        event.network = choice.network_of(*choice.current()).name;
    }
    return event.cause.empty() ? std::nullopt : std::optional(std::move(event));
}

} // namespace moor::hub
