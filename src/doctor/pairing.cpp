#include "doctor/pairing.hpp"

#include "doctor/speeds.hpp"

#include <algorithm>
#include <set>

namespace moor::doctor {
namespace {

constexpr std::size_t min_failures_of_dead_node = 3;

} // namespace

std::uint32_t rounds_for_all(std::size_t count)
{
    return count < 2 ? 0 : count - 1 + count % 2;
}

// The circle method: two positions are paired if their sum is the round's number, modulo the circle's size.
// The position that is left over is paired with the last node.
std::vector<Pair> pairs_in_round(std::span<const std::uint32_t> nodes, std::uint32_t round)
{
    const std::uint32_t circle = rounds_for_all(nodes.size());
    std::vector<Pair> pairs;
    for (std::uint32_t one = 0; one < circle; one++) {
        const std::uint32_t other = (round + circle - one) % circle;
        if (one < other) {
            pairs.emplace_back(nodes[one], nodes[other]);
        } else if (one == other && circle < nodes.size()) {
            pairs.emplace_back(nodes[one], nodes[circle]);
        }
    }
    return pairs;
}

std::vector<std::uint32_t> dead_nodes(const Trial& trial)
{
    std::vector<std::uint32_t> nodes;
    for (const FaultAttribution& fault : attribute_faults(paths_by_reach(trial))) {
        const std::size_t partners =
            fault.nodes.size() == 1 ? fault.paths : 2 * fault.paths / fault.nodes.size();
        if (fault.bad_paths == fault.paths && partners >= min_failures_of_dead_node) {
            nodes.insert(nodes.end(), fault.nodes.begin(), fault.nodes.end());
        }
    }
    std::ranges::sort(nodes);
    return nodes;
}

std::vector<Pair> pairs_to_retry(const Trial& trial, std::uint32_t attempt)
{
    const std::vector<NodeSpeeds> speeds = best_speeds(trial);
    const NodeSpeeds usual = median_of(speeds);
    std::vector<Pair> pairs;
    std::set<std::uint32_t> taken;
    for (const FaultAttribution& fault : attribute_faults(paths_by_loss(trial))) {
        if (fault.nodes.size() == 1) {
            taken.insert(fault.nodes[0]); // it is slow for a known reason, and would slow a partner down
        }
    }
    for (const FaultAttribution& fault : attribute_faults(paths_by_reach(trial))) {
        const std::uint32_t one = fault.nodes.front();
        const std::uint32_t other = fault.nodes.back();
        const bool both_work =
            !usual.is_measured() || (speeds[one].is_measured() && speeds[other].is_measured());
        if (fault.nodes.size() == 1) {
            taken.insert(one);
        } else if (fault.nodes.size() == 2 && attempt == 0 && both_work && !taken.contains(one) &&
                   !taken.contains(other)) {
            pairs.emplace_back(one, other);
            taken.insert({one, other});
        }
    }

    std::vector<std::uint32_t> suspects;
    std::vector<std::uint32_t> healthy;
    for (std::uint32_t node = 0; node < speeds.size(); node++) {
        if (!trial.nics[node].label.empty() && !taken.contains(node)) {
            (!speeds[node].is_measured() || is_slow(speeds[node], usual) ? suspects : healthy)
                .push_back(node);
        }
    }
    // One bad measurement makes suspects of both its ends, so three nodes may leave no healthy partner.
    const auto is_measured = [&](std::uint32_t node) { return speeds[node].is_measured(); };
    if (const auto partner = std::ranges::find_if(suspects, is_measured);
        healthy.empty() && suspects.size() > 2 && partner != suspects.end()) {
        healthy.push_back(*partner);
        suspects.erase(partner);
    }
    const std::size_t count = std::min(suspects.size(), healthy.size());
    for (std::size_t index = 0; index < count; index++) {
        pairs.emplace_back(suspects[(attempt * count + index) % suspects.size()],
                           healthy[(index + attempt) % healthy.size()]);
    }
    return pairs;
}

} // namespace moor::doctor
