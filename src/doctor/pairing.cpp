#include "doctor/pairing.hpp"

#include "doctor/speeds.hpp"

#include <algorithm>
#include <set>

namespace moor::doctor {
namespace {

constexpr std::size_t failures_of_the_hopeless = 3;

} // namespace

std::uint32_t rounds_for_all(std::size_t count)
{
    return count < 2 ? 0 : count - 1 + count % 2;
}

// The circle method: positions that add up to the round's number meet, and the one left over meets the last.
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

std::vector<std::uint32_t> hopeless_nodes(const Trial& trial)
{
    std::vector<std::uint32_t> nodes;
    for (const FaultAttribution& blame : attribute_faults(paths_by_reach(trial))) {
        const std::size_t partners =
            blame.nodes.size() == 1 ? blame.paths : 2 * blame.paths / blame.nodes.size();
        if (blame.bad_paths == blame.paths && partners >= failures_of_the_hopeless) {
            nodes.insert(nodes.end(), blame.nodes.begin(), blame.nodes.end());
        }
    }
    std::ranges::sort(nodes);
    return nodes;
}

std::vector<Pair> second_opinions(const Trial& trial, std::uint32_t attempt)
{
    const std::vector<Best> bests = bests_of(trial);
    const Best usual = median_of(bests);
    std::vector<Pair> pairs;
    std::set<std::uint32_t> taken;
    for (const FaultAttribution& blame : attribute_faults(paths_by_loss(trial))) {
        if (blame.nodes.size() == 1) {
            taken.insert(blame.nodes[0]); // it is slow for a known reason, and would slow a partner down
        }
    }
    for (const FaultAttribution& blame : attribute_faults(paths_by_reach(trial))) {
        const std::uint32_t one = blame.nodes.front();
        const std::uint32_t other = blame.nodes.back();
        const bool both_work = usual.latency == 0 || (bests[one].latency != 0 && bests[other].latency != 0);
        if (blame.nodes.size() == 1) {
            taken.insert(one);
        } else if (blame.nodes.size() == 2 && attempt == 0 && both_work && !taken.contains(one) &&
                   !taken.contains(other)) {
            pairs.emplace_back(one, other);
            taken.insert({one, other});
        }
    }

    std::vector<std::uint32_t> doubted;
    std::vector<std::uint32_t> sound;
    for (std::uint32_t node = 0; node < bests.size(); node++) {
        if (!trial.nics[node].label.empty() && !taken.contains(node)) {
            (bests[node].latency == 0 || is_slow(bests[node], usual) ? doubted : sound).push_back(node);
        }
    }
    for (std::size_t index = 0; index < std::min(doubted.size(), sound.size()); index++) {
        pairs.emplace_back(doubted[index], sound[(index + attempt) % sound.size()]);
    }
    return pairs;
}

} // namespace moor::doctor
