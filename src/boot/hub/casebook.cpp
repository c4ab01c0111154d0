#include "boot/hub/casebook.hpp"

namespace moor::boot {
namespace {

// One that it sends heartbeats to.
std::optional<Port> partner_of(const Port& port, const std::map<Way, Rhythm>& rhythms)
{
    const auto first = rhythms.lower_bound({port, {}});
    return first != rhythms.end() && first->first.first == port ? std::optional(first->first.second)
                                                                : std::nullopt;
}

} // namespace

void Casebook::set_paths(std::uint8_t rail, const std::vector<plan::Path>& paths)
{
    for (auto entry = rhythms_.begin(); entry != rhythms_.end();) {
        const auto& [from, to] = entry->first;
        if (from.rail != rail) {
            ++entry;
            continue;
        }
        steady_into_[plan::index_of(to.node)] -= entry->second == Rhythm::steady ? 1 : 0;
        lapses_.erase(entry->first);
        entry = rhythms_.erase(entry);
    }
    for (const plan::Path& path : paths) {
        rhythms_[plan::way_of(rail, path)] = Rhythm::blind;
    }
}

void Casebook::hear(NodeId node, const Pulse& pulse)
{
    for (const Beat& beat : pulse.beats) {
        const Way ends = plan::way_of(beat.rail, beat.path);
        const auto known = rhythms_.find(ends);
        if (known == rhythms_.end() || known->second == beat.rhythm ||
            (known->second == Rhythm::excused && beat.rhythm == Rhythm::silent)) {
            continue;
        }
        const Rhythm former = std::exchange(known->second, beat.rhythm);
        steady_into_[plan::index_of(beat.path.to)] +=
            (beat.rhythm == Rhythm::steady ? 1 : 0) - (former == Rhythm::steady ? 1 : 0);
        if (beat.rhythm == Rhythm::silent) {
            lapses_.try_emplace(ends, Lapse{.head_start = beats_until_silent * beat_interval});
        } else if (const auto lapse = lapses_.find(ends); lapse != lapses_.end() && !lapse->second.is_final) {
            lapses_.erase(lapse);
        }
    }

    std::map<Port, Fault> earlier;
    for (auto fault = faults_.lower_bound({node, 0, 0});
         fault != faults_.end() && fault->first.node == node;) {
        earlier.insert(faults_.extract(fault++));
    }
    for (const LaneFault& fault : pulse.faults) {
        const Port port = {node, fault.rail, fault.lane};
        faults_[port] = {fault.finding, earlier[port].age};
    }
}

void Casebook::vouch(std::uint8_t rail, const plan::Path& path)
{
    const Way ends = plan::way_of(rail, path);
    lapses_.erase(ends);
    if (const auto known = rhythms_.find(ends); known != rhythms_.end() && known->second == Rhythm::silent) {
        known->second = Rhythm::excused;
    }
}

void Casebook::condemn(std::uint8_t rail, const plan::Path& path, Duration age)
{
    lapses_.try_emplace(plan::way_of(rail, path), Lapse{.head_start = age, .is_final = true});
}

std::set<NodeId> Casebook::involved() const
{
    std::set<NodeId> nodes;
    for (const auto& [ends, lapse] : lapses_) {
        nodes.insert({ends.first.node, ends.second.node});
    }
    for (const auto& [port, fault] : faults_) {
        nodes.insert({port.node, partner_of(port, rhythms_).value_or(port).node});
    }
    return nodes;
}

// Where heartbeats tell nothing, a node that the hub cannot reach stands for one that its partners cannot.
// If the hub cannot reach those either, the fault is more likely its own.
void Casebook::infer_from_absence(const Attendance& presence)
{
    for (const auto& [ends, rhythm] : rhythms_) {
        if (rhythm != Rhythm::blind && rhythm != Rhythm::excused) {
            continue;
        }
        if (!is_covered(ends.second.node) && presence(ends.second.node) == Presence::unreachable &&
            presence(ends.first.node) != Presence::unreachable) {
            lapses_.try_emplace(ends);
        } else if (const auto lapse = lapses_.find(ends); lapse != lapses_.end() && !lapse->second.is_final) {
            lapses_.erase(lapse);
        }
    }
}

std::vector<Beat> Casebook::tick(const Attendance& presence)
{
    infer_from_absence(presence);
    std::vector<Beat> suspects;
    for (auto& [ends, lapse] : lapses_) {
        const auto& [from, to] = ends;
        if (presence(from.node) == Presence::awake && presence(to.node) != Presence::asleep &&
            ++lapse.ticks == ticks_to_confirm && !lapse.is_final) {
            suspects.push_back({from.rail, plan::path_between(from, to), Rhythm::silent});
        }
    }
    for (auto& [port, fault] : faults_) {
        if (presence(port.node) == Presence::awake) {
            fault.age += beat_interval;
        }
    }
    return suspects;
}

// The ports that are at either end of a path that works. An unreachable node's word may be out of date.
std::set<Port> Casebook::cleared_ports(const Attendance& presence) const
{
    std::set<Port> cleared;
    for (const auto& [ends, rhythm] : rhythms_) {
        if (rhythm == Rhythm::steady && !lapses_.contains(ends) &&
            presence(ends.first.node) != Presence::unreachable) {
            cleared.insert({ends.first, ends.second});
        }
    }
    return cleared;
}

std::vector<Outage> Casebook::outages(const Attendance& presence) const
{
    std::map<Port, Outage> found;
    for (const auto& [port, fault] : faults_) {
        found[port] = {port,         Outage::Cause::link_down, true, partner_of(port, rhythms_), fault.age,
                       fault.finding};
    }

    const std::set<Port> cleared = lapses_.empty() ? std::set<Port>() : cleared_ports(presence);
    const auto guilt = [&](const Port& port) {
        const bool is_absent = presence(port.node) == Presence::unreachable;
        return faults_.contains(port) ? 3 : cleared.contains(port) ? 0 : is_absent ? 2 : 1;
    };
    for (const auto& [ends, lapse] : lapses_) {
        for (const auto& [port, other] : {ends, Way{ends.second, ends.first}}) {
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

} // namespace moor::boot
