#include "hub/path_evidence.hpp"

#include <algorithm>
#include <limits>

namespace moor::hub {
namespace {

// All peers in other jobs count as one port on each rail, since their fault cannot be placed from here.
constexpr NodeId other_jobs = NodeId{std::numeric_limits<std::uint32_t>::max()};

// Above this, the paths that are no longer evidence are dropped, and may then be named again.
constexpr std::size_t max_remembered = 100'000;

plan::PortPair ends_of(const rpc::PathEvent& event)
{
    const plan::NicPort other = event.peer_port.value_or(plan::NicPort{other_jobs, event.port.rail});
    return {std::min(event.port, other), std::max(event.port, other)};
}

bool has_end(const plan::PortPair& ends, const PathEvidence::PortTest& test)
{
    return test(ends.first) || (ends.second.node != other_jobs && test(ends.second));
}

} // namespace

void PathEvidence::add(const rpc::PathEvent& event, Duration now)
{
    Entry& entry = paths_[ends_of(event)];
    entry = {event, now, true, entry.is_named};
}

void PathEvidence::forget(const PortTest& is_explained)
{
    std::erase_if(paths_, [&](const auto& path) { return has_end(path.first, is_explained); });
}

void PathEvidence::forget_unread(const PortTest& is_explained)
{
    std::erase_if(paths_, [&](const auto& path) {
        return path.second.is_unread && !path.second.is_named && has_end(path.first, is_explained);
    });
}

std::vector<PathFault> PathEvidence::common_ports(Duration now) const
{
    struct Tally {
        std::size_t paths = 0;
        std::size_t to_less_suspect = 0;
        const Entry* example = nullptr;
    };
    const auto is_recent = [now](const Entry& entry) { return now - entry.reported_at < lifetime; };
    std::map<plan::NicPort, Tally> tallies;
    for (const auto& [ends, entry] : paths_) {
        if (is_recent(entry)) {
            tallies[ends.first].paths++;
            tallies[ends.second].paths++;
        }
    }
    for (const auto& [ends, entry] : paths_) {
        if (!is_recent(entry)) {
            continue;
        }
        Tally& first = tallies[ends.first];
        Tally& second = tallies[ends.second];
        if (first.paths != second.paths) {
            Tally& worse = first.paths > second.paths ? first : second;
            worse.to_less_suspect++;
            worse.example = &entry;
        }
    }
    std::vector<PathFault> faults;
    for (const auto& [port, tally] : tallies) {
        if (tally.to_less_suspect >= 2 && port.node != other_jobs) {
            faults.push_back({port, tally.example->event, tally.paths});
        }
    }
    return faults;
}

std::vector<rpc::PathEvent> PathEvidence::unread() const
{
    std::vector<rpc::PathEvent> events;
    for (const auto& [ends, entry] : paths_) {
        if (entry.is_unread) {
            events.push_back(entry.event);
        }
    }
    return events;
}

PathEvidence::Unread PathEvidence::take_unread(Duration now)
{
    const std::set<plan::NicPort> named = named_ports(now);
    std::map<plan::NicPort, PathFault> common;
    for (PathFault& fault : common_ports(now)) {
        common.emplace(fault.port, std::move(fault));
    }

    Unread unread;
    std::set<plan::NicPort> listed;
    for (auto& [ends, entry] : paths_) {
        if (!std::exchange(entry.is_unread, false)) {
            continue;
        }
        const bool was_named = std::exchange(entry.is_named, true);
        unread.is_news |= !was_named && !named.contains(ends.first) && !named.contains(ends.second);
        const auto fault = common.find(common.contains(ends.first) ? ends.first : ends.second);
        if (fault == common.end()) {
            unread.faults.push_back({ends.first, entry.event});
        } else if (listed.insert(fault->first).second) {
            unread.faults.push_back(fault->second);
        }
    }
    if (paths_.size() > max_remembered) {
        std::erase_if(paths_, [now](const auto& path) { return now - path.second.reported_at >= lifetime; });
    }
    return unread;
}

std::set<plan::NicPort> PathEvidence::named_ports(Duration now) const
{
    std::set<plan::NicPort> ports;
    for (const auto& [ends, entry] : paths_) {
        if (entry.is_named && now - entry.reported_at < lifetime) {
            ports.insert({ends.first, ends.second});
        }
    }
    return ports;
}

} // namespace moor::hub
