#include "doctor/fault_attribution.hpp"

#include <algorithm>
#include <set>

namespace moor::doctor {
namespace {

// A path is lossy from this many lost datagrams. A healthy network loses none, but a busy host may drop one.
constexpr std::uint32_t min_lost = 3;

Pair pair_of(const Measurement& measurement)
{
    return std::minmax(measurement.from, measurement.to);
}

} // namespace

bool is_lossy(const Measurement& measurement)
{
    return measurement.lost >= min_lost;
}

PathResults paths_by_reach(const Trial& trial)
{
    std::set<Pair> worked;
    PathResults paths;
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

PathResults paths_by_loss(const Trial& trial)
{
    PathResults paths;
    for (const Measurement& measurement : trial.measurements) {
        if (measurement.datagrams > 0) {
            const Measurement*& fault = paths[pair_of(measurement)];
            fault = is_lossy(measurement) ? &measurement : fault;
        }
    }
    return paths;
}

std::vector<FaultAttribution> attribute_faults(PathResults paths)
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

    const auto count_paths = [&](std::uint32_t node) {
        FaultAttribution attribution = {{node}, nullptr, 0, 0};
        for (const Pair& pair : paths_of[node]) {
            const auto path = paths.find(pair);
            if (path != paths.end() && working.contains(pair.first + pair.second - node)) {
                attribution.paths++;
                attribution.bad_paths += path->second != nullptr ? 1 : 0;
                attribution.example = path->second != nullptr ? path->second : attribution.example;
            }
        }
        return attribution;
    };
    std::multimap<double, std::uint32_t, std::greater<>> suspects;
    for (const auto& entry : paths_of) {
        if (const FaultAttribution attribution = count_paths(entry.first); attribution.bad_paths > 1) {
            suspects.emplace(static_cast<double>(attribution.bad_paths) /
                                 static_cast<double>(attribution.paths),
                             entry.first);
        }
    }
    std::vector<FaultAttribution> attributions;
    for (const auto& suspect : suspects) {
        if (FaultAttribution attribution = count_paths(suspect.second);
            attribution.bad_paths > 1 && 2 * attribution.bad_paths > attribution.paths) {
            attributions.push_back(std::move(attribution));
            std::ranges::for_each(paths_of[suspect.second], [&](const Pair& pair) { paths.erase(pair); });
        }
    }
    for (const auto& [pair, fault] : paths) {
        if (fault != nullptr) {
            attributions.push_back({{pair.first, pair.second}, fault, 1, 1});
        }
    }
    return attributions;
}

} // namespace moor::doctor
