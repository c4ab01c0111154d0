#include "hub/fault_locator.hpp"

namespace moor::hub {
namespace {

// One that it sends heartbeats to.
std::optional<NicPort> partner_of(const NicPort& port, const std::map<PortPair, rpc::PathState>& rhythms)
{
    const auto first = rhythms.lower_bound({port, {}});
    return first != rhythms.end() && first->first.first == port ? std::optional(first->first.second)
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
        steady_into_[plan::index_of(to.node)] -= entry->second == rpc::PathState::alive ? 1 : 0;
        path_outages_.erase(entry->first);
        entry = path_states_.erase(entry);
    }
    for (const plan::Path& path : paths) {
        path_states_[plan::port_pair_of(rail, path)] = rpc::PathState::never_answered;
    }
}

void FaultLocator::on_report(NodeId node, const rpc::HealthReport& pulse)
{
    for (const rpc::PathStatus& beat : pulse.paths) {
        const PortPair ends = plan::port_pair_of(beat.rail, beat.path);
        const auto known = path_states_.find(ends);
        if (known == path_states_.end() || known->second == beat.state ||
            (known->second == rpc::PathState::silent_but_probed && beat.state == rpc::PathState::silent)) {
            continue;
        }
        const rpc::PathState former = std::exchange(known->second, beat.state);
        steady_into_[plan::index_of(beat.path.to)] +=
            (beat.state == rpc::PathState::alive ? 1 : 0) - (former == rpc::PathState::alive ? 1 : 0);
        if (beat.state == rpc::PathState::silent) {
            path_outages_.try_emplace(
                ends, PathOutage{.head_start = rpc::missed_heartbeat_limit * rpc::heartbeat_interval});
        } else if (const auto lapse = path_outages_.find(ends);
                   lapse != path_outages_.end() && !lapse->second.is_final) {
            path_outages_.erase(lapse);
        }
    }

    std::map<NicPort, Fault> earlier;
    for (auto fault = faults_.lower_bound({node, 0, 0});
         fault != faults_.end() && fault->first.node == node;) {
        earlier.insert(faults_.extract(fault++));
    }
    for (const rpc::NicFault& fault : pulse.faults) {
        const NicPort port = {node, fault.rail, fault.nic};
        faults_[port] = {fault.finding, earlier[port].age};
    }
}

void FaultLocator::on_probe_passed(std::uint8_t rail, const plan::Path& path)
{
    const PortPair ends = plan::port_pair_of(rail, path);
    path_outages_.erase(ends);
    if (const auto known = path_states_.find(ends);
        known != path_states_.end() && known->second == rpc::PathState::silent) {
        known->second = rpc::PathState::silent_but_probed;
    }
}

void FaultLocator::on_probe_failed(std::uint8_t rail, const plan::Path& path, Duration age)
{
    path_outages_.try_emplace(plan::port_pair_of(rail, path),
                              PathOutage{.head_start = age, .is_final = true});
}

std::set<NodeId> FaultLocator::involved() const
{
    std::set<NodeId> nodes;
    for (const auto& [ends, lapse] : path_outages_) {
        nodes.insert({ends.first.node, ends.second.node});
    }
    for (const auto& [port, fault] : faults_) {
        nodes.insert({port.node, partner_of(port, path_states_).value_or(port).node});
    }
    return nodes;
}

// Where heartbeats tell nothing, a node that the hub cannot reach stands for one that its partners cannot.
// If the hub cannot reach those either, the fault is more likely its own.
void FaultLocator::infer_from_absence(const PresenceOf& presence)
{
    for (const auto& [ends, rhythm] : path_states_) {
        if (rhythm != rpc::PathState::never_answered && rhythm != rpc::PathState::silent_but_probed) {
            continue;
        }
        if (!is_covered(ends.second.node) && presence(ends.second.node) == Presence::unreachable &&
            presence(ends.first.node) != Presence::unreachable) {
            path_outages_.try_emplace(ends);
        } else if (const auto lapse = path_outages_.find(ends);
                   lapse != path_outages_.end() && !lapse->second.is_final) {
            path_outages_.erase(lapse);
        }
    }
}

std::vector<rpc::PathStatus> FaultLocator::tick(const PresenceOf& presence)
{
    infer_from_absence(presence);
    std::vector<rpc::PathStatus> suspects;
    for (auto& [ends, lapse] : path_outages_) {
        const auto& [from, to] = ends;
        if (presence(from.node) == Presence::awake && presence(to.node) != Presence::asleep &&
            ++lapse.ticks == ticks_to_confirm && !lapse.is_final) {
            suspects.push_back({from.rail, plan::path_between(from, to), rpc::PathState::silent});
        }
    }
    for (auto& [port, fault] : faults_) {
        if (presence(port.node) == Presence::awake) {
            fault.age += rpc::heartbeat_interval;
        }
    }
    return suspects;
}

// The ports that are at either end of a path that works. An unreachable node's word may be out of date.
std::set<NicPort> FaultLocator::cleared_ports(const PresenceOf& presence) const
{
    std::set<NicPort> cleared;
    for (const auto& [ends, rhythm] : path_states_) {
        if (rhythm == rpc::PathState::alive && !path_outages_.contains(ends) &&
            presence(ends.first.node) != Presence::unreachable) {
            cleared.insert({ends.first, ends.second});
        }
    }
    return cleared;
}

std::vector<Outage> FaultLocator::outages(const PresenceOf& presence) const
{
    std::map<NicPort, Outage> found;
    for (const auto& [port, fault] : faults_) {
        found[port] = {
            port, Outage::Cause::link_down, true, partner_of(port, path_states_), fault.age, fault.finding};
    }

    const std::set<NicPort> cleared = path_outages_.empty() ? std::set<NicPort>() : cleared_ports(presence);
    const auto guilt = [&](const NicPort& port) {
        const bool is_absent = presence(port.node) == Presence::unreachable;
        return faults_.contains(port) ? 3 : cleared.contains(port) ? 0 : is_absent ? 2 : 1;
    };
    for (const auto& [ends, lapse] : path_outages_) {
        for (const auto& [port, other] : {ends, PortPair{ends.second, ends.first}}) {
            if (!lapse.is_confirmed() || guilt(port) < guilt(other)) {
                continue;
            }
            Outage& outage =
                found.try_emplace(port, Outage{port, Outage::Cause::silent, false}).first->second;
            outage.is_certain = outage.is_certain || guilt(port) > guilt(other);
            outage.partner = outage.partner.value_or(other);
            outage.age = std::max(outage.age, lapse.age());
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
