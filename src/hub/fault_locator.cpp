#include "hub/fault_locator.hpp"

#include <algorithm>
#include <utility>

namespace moor::hub {

using diagnose::Outage;

namespace {

// Any port to which `port` sends heartbeats.
std::optional<plan::NicPort> partner_of(const plan::NicPort& port,
                                        const std::map<plan::PortPair, rpc::PathState>& states)
{
    const auto first = states.lower_bound({port, {}});
    return first != states.end() && first->first.first == port ? std::optional(first->first.second)
                                                               : std::nullopt;
}

} // namespace

void FaultLocator::set_paths(std::uint8_t rail, const std::vector<plan::Path>& paths)
{
    for (auto entry = path_states_.begin(); entry != path_states_.end();) {
        const auto& [from, to] = entry->first;
        if (from.rail != rail) {
            ++entry;
            continue;
        }
        live_paths_into_[plan::index_of(to.node)] -= entry->second == rpc::PathState::alive ? 1 : 0;
        path_outages_.erase(entry->first);
        entry = path_states_.erase(entry);
    }
    for (const plan::Path& path : paths) {
        path_states_[plan::port_pair_of(rail, path)] = rpc::PathState::never_answered;
    }
}

void FaultLocator::on_report(NodeId node, const rpc::HealthReport& report)
{
    for (const rpc::PathStatus& status : report.paths) {
        const plan::PortPair ends = plan::port_pair_of(status.rail, status.path);
        const auto known = path_states_.find(ends);
        if (known == path_states_.end() || known->second == status.state ||
            (known->second == rpc::PathState::silent_but_probed && status.state == rpc::PathState::silent)) {
            continue;
        }
        const rpc::PathState former = std::exchange(known->second, status.state);
        live_paths_into_[plan::index_of(status.path.to)] +=
            (status.state == rpc::PathState::alive ? 1 : 0) - (former == rpc::PathState::alive ? 1 : 0);
        if (status.state == rpc::PathState::silent) {
            path_outages_.try_emplace(
                ends, PathOutage{.initial_age = rpc::missed_heartbeat_limit * rpc::heartbeat_interval});
        } else if (const auto path_outage = path_outages_.find(ends);
                   path_outage != path_outages_.end() && !path_outage->second.is_from_probe) {
            path_outages_.erase(path_outage);
        }
    }

    std::map<plan::NicPort, LinkEvent> earlier;
    for (auto fault = link_events_.lower_bound({node, 0, 0});
         fault != link_events_.end() && fault->first.node == node;) {
        earlier.insert(link_events_.extract(fault++));
    }
    for (const rpc::NicFault& fault : report.faults) {
        const plan::NicPort port = {node, fault.rail, fault.nic};
        link_events_[port] = {fault.finding, earlier[port].age};
    }
}

void FaultLocator::on_probe_passed(std::uint8_t rail, const plan::Path& path)
{
    const plan::PortPair ends = plan::port_pair_of(rail, path);
    path_outages_.erase(ends);
    if (const auto known = path_states_.find(ends);
        known != path_states_.end() && known->second == rpc::PathState::silent) {
        known->second = rpc::PathState::silent_but_probed;
    }
}

void FaultLocator::on_probe_failed(std::uint8_t rail, const plan::Path& path, Duration age)
{
    path_outages_.try_emplace(plan::port_pair_of(rail, path),
                              PathOutage{.initial_age = age, .is_from_probe = true});
}

std::set<plan::NicPort> FaultLocator::involved() const
{
    std::set<plan::NicPort> ports;
    for (const auto& [ends, path_outage] : path_outages_) {
        ports.insert({ends.first, ends.second});
    }
    for (const auto& [port, fault] : link_events_) {
        ports.insert({port, partner_of(port, path_states_).value_or(port)});
    }
    return ports;
}

// Where heartbeats do not work, a path counts as silent if the hub cannot reach its receiver. If the hub
// cannot reach the sender either, the fault is more likely at the hub's end.
void FaultLocator::infer_from_unreachable_nodes(const StateOf& state_of)
{
    for (const auto& [ends, state] : path_states_) {
        if (state != rpc::PathState::never_answered && state != rpc::PathState::silent_but_probed) {
            continue;
        }
        if (!is_covered(ends.second.node) && state_of(ends.second.node) == AgentState::unreachable &&
            state_of(ends.first.node) != AgentState::unreachable) {
            path_outages_.try_emplace(ends);
        } else if (const auto path_outage = path_outages_.find(ends);
                   path_outage != path_outages_.end() && !path_outage->second.is_from_probe) {
            path_outages_.erase(path_outage);
        }
    }
}

std::vector<rpc::PathStatus> FaultLocator::tick(const StateOf& state_of)
{
    infer_from_unreachable_nodes(state_of);
    std::vector<rpc::PathStatus> suspects;
    for (auto& [ends, path_outage] : path_outages_) {
        const auto& [from, to] = ends;
        if (state_of(from.node) == AgentState::responsive && state_of(to.node) != AgentState::unresponsive &&
            ++path_outage.ticks == ticks_to_confirm && !path_outage.is_from_probe) {
            suspects.push_back({from.rail, plan::path_between(from, to), rpc::PathState::silent});
        }
    }
    for (auto& [port, fault] : link_events_) {
        if (state_of(port.node) == AgentState::responsive) {
            fault.age += rpc::heartbeat_interval;
        }
    }
    return suspects;
}

// The ports that are at either end of a path that works. An unreachable node's report may be out of date.
std::set<plan::NicPort> FaultLocator::working_ports(const StateOf& state_of) const
{
    std::set<plan::NicPort> working;
    for (const auto& [ends, state] : path_states_) {
        if (state == rpc::PathState::alive && !path_outages_.contains(ends) &&
            state_of(ends.first.node) != AgentState::unreachable) {
            working.insert({ends.first, ends.second});
        }
    }
    return working;
}

// A silent path is blamed on the end with the higher score, or on both ends if their scores are equal.
std::vector<Outage> FaultLocator::outages(const StateOf& state_of) const
{
    std::map<plan::NicPort, Outage> found;
    for (const auto& [port, fault] : link_events_) {
        found[port] = {
            port, Outage::Cause::link_down, true, partner_of(port, path_states_), fault.age, fault.finding};
    }

    const std::set<plan::NicPort> working =
        path_outages_.empty() ? std::set<plan::NicPort>() : working_ports(state_of);
    const auto fault_score = [&](const plan::NicPort& port) {
        const bool is_unreachable = state_of(port.node) == AgentState::unreachable;
        return link_events_.contains(port) ? 3 : working.contains(port) ? 0 : is_unreachable ? 2 : 1;
    };
    for (const auto& [ends, path_outage] : path_outages_) {
        for (const auto& [port, other] : {ends, plan::PortPair{ends.second, ends.first}}) {
            if (!path_outage.is_confirmed() || fault_score(port) < fault_score(other)) {
                continue;
            }
            Outage& outage =
                found.try_emplace(port, Outage{port, Outage::Cause::silent, false}).first->second;
            outage.is_certain = outage.is_certain || fault_score(port) > fault_score(other);
            outage.reaches_others = fault_score(port) == 0;
            outage.partner = outage.partner.value_or(other);
            outage.age = std::max(outage.age, path_outage.age());
        }
    }

    std::vector<Outage> result;
    result.reserve(found.size());
    for (auto& entry : found) {
        result.push_back(std::move(entry.second));
    }
    return result;
}

} // namespace moor::hub
