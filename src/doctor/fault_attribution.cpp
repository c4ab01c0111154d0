#include "doctor/fault_attribution.hpp"

#include <algorithm>
#include <set>

namespace moor::doctor {
namespace {

// A healthy network loses none, but a busy host may drop one.
constexpr std::uint32_t least_lost = 3;

Pair pair_of(const Measurement& measurement)
{
    return std::minmax(measurement.from, measurement.to);
}

} // namespace

bool is_lossy(const Measurement& measurement)
{
    return measurement.lost >= least_lost;
}

Paths paths_by_reach(const Trial& trial)
{
    std::set<Pair> worked;
    Paths paths;
    for (const Measurement& measurement : trial.measurements) {
        if (measurement.outcome == Outcome::measured) {
            worked.emplace(measurement.from, measurement.to);
        }
    }
    for (const Measurement& measurement : trial.measurements) {
        const Measurement*& fault = paths[pair_of(measurement)];
        if (measurement.outcome == Outcome::damaged ||
            (fault == nullptr && !worked.contains({measurement.from, measurement.to}))) {
            fault = &measurement;
        }
    }
    return paths;
}

Paths paths_by_loss(const Trial& trial)
{
    Paths paths;
    for (const Measurement& measurement : trial.measurements) {
        if (measurement.datagrams > 0) {
            const Measurement*& fault = paths[pair_of(measurement)];
            fault = is_lossy(measurement) ? &measurement : fault;
        }
    }
    return paths;
}

std::vector<FaultAttribution> attribute_faults(Paths paths)
{
    std::map<std::uint32_t, std::vector<Pair>> paths_of;
    std::set<std::uint32_t> working;
    for (const auto& [pair, fault] : paths) {
        paths_of[pair.first].push_back(pair);
        paths_of[pair.second].push_back(pair);
        if (fault == nullptr) {
            working.insert({pair.first, pair.second});
        }
    }
    if (working.empty() && !paths.empty()) {
        FaultAttribution all = {{}, paths.begin()->second, paths.size(), paths.size()};
        std::ranges::transform(paths_of, std::back_inserter(all.nodes),
                               [](const auto& entry) { return entry.first; });
        return {all};
    }

    const auto weigh = [&](std::uint32_t node) {
        FaultAttribution blame = {{node}, nullptr, 0, 0};
        for (const Pair& pair : paths_of[node]) {
            const auto path = paths.find(pair);
            if (path != paths.end() && working.contains(pair.first + pair.second - node)) {
                blame.paths++;
                blame.bad_paths += path->second != nullptr ? 1 : 0;
                blame.example = path->second != nullptr ? path->second : blame.example;
            }
        }
        return blame;
    };
    std::multimap<double, std::uint32_t, std::greater<>> suspects;
    for (const auto& entry : paths_of) {
        if (const FaultAttribution blame = weigh(entry.first); blame.bad_paths > 1) {
            suspects.emplace(static_cast<double>(blame.bad_paths) / static_cast<double>(blame.paths),
                             entry.first);
        }
    }
    std::vector<FaultAttribution> blames;
    for (const auto& suspect : suspects) {
        if (FaultAttribution blame = weigh(suspect.second);
            blame.bad_paths > 1 && 2 * blame.bad_paths > blame.paths) {
            blames.push_back(std::move(blame));
            std::ranges::for_each(paths_of[suspect.second], [&](const Pair& pair) { paths.erase(pair); });
        }
    }
    for (const auto& [pair, fault] : paths) {
        if (fault != nullptr) {
            blames.push_back({{pair.first, pair.second}, fault, 1, 1});
        }
    }
    return blames;
}

} // namespace moor::doctor
