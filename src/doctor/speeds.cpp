#include "doctor/speeds.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::doctor {
namespace {

// How far behind the median node a slow one is. Latency also depends on the switches between two nodes.
constexpr std::uint64_t bandwidth_factor = 2;
constexpr std::uint64_t latency_factor = 4;

// That any node of a healthy cluster is called slow for one of its figures.
constexpr double most_chance = 1e-4;

std::uint64_t median(std::vector<std::uint64_t> values)
{
    std::erase(values, 0);
    std::ranges::sort(values);
    return values.empty() ? 0 : values[values.size() / 2];
}

bool is_behind(std::uint64_t bandwidth, std::uint64_t usual)
{
    return bandwidth != 0 && bandwidth * bandwidth_factor < usual;
}

using Figure = std::uint64_t Best::*;

bool is_slow_in(Figure figure, const Best& best, const Best& usual)
{
    Best alone = usual;
    alone.*figure = best.*figure;
    return is_slow(alone, usual);
}

// If all nodes were alike, any of the measurements could have been the node's. This gives the chance that all
// of its own would then be as bad as they are, or 0 if those of the nodes above suspicion do not scatter.
double chance_of(Figure figure, const Trial& trial, std::uint32_t node, std::span<const Best> bests,
                 const Best& usual)
{
    const bool is_latency = figure == &Best::latency;
    const std::uint64_t own = bests[node].*figure;
    int tries = 0;
    double others = 0;
    double as_bad = 0;
    bool scatters = false;
    for (const Measurement& one : trial.measurements) {
        const Best seen = {one.latency, one.bandwidth, one.bandwidth};
        if (one.outcome != Outcome::measured) {
            continue;
        }
        if ((figure != &Best::receiving && one.from == node) ||
            (figure != &Best::sending && one.to == node)) {
            tries++;
        } else if (!is_slow_in(is_latency ? figure : &Best::sending, bests[one.from], usual) &&
                   !is_slow_in(is_latency ? figure : &Best::receiving, bests[one.to], usual)) {
            others++;
            as_bad += (is_latency ? seen.*figure >= own : seen.*figure <= own) ? 1 : 0;
            scatters |= is_slow_in(figure, seen, usual);
        }
    }
    double chance = scatters ? 1 : 0;
    for (int drawn = 1; drawn <= tries; drawn++) {
        chance *= (as_bad + drawn) / (others + drawn);
    }
    return chance;
}

} // namespace

std::vector<Best> bests_of(const Trial& trial)
{
    std::vector<Best> bests(trial.nics.size());
    for (const Measurement& one : trial.measurements) {
        if (one.outcome != Outcome::measured) {
            continue;
        }
        for (Best* best : {&bests[one.from], &bests[one.to]}) {
            best->latency = best->latency == 0 ? one.latency : std::min(best->latency, one.latency);
        }
        bests[one.from].sending = std::max(bests[one.from].sending, one.bandwidth);
        bests[one.to].receiving = std::max(bests[one.to].receiving, one.bandwidth);
    }
    return bests;
}

Best median_of(std::span<const Best> bests)
{
    Best middle;
    for (const auto figure : {&Best::latency, &Best::sending, &Best::receiving}) {
        std::vector<std::uint64_t> values;
        std::ranges::transform(bests, std::back_inserter(values), figure);
        middle.*figure = median(std::move(values));
    }
    return middle;
}

bool is_slow(const Best& best, const Best& usual)
{
    return is_behind(best.sending, usual.sending) || is_behind(best.receiving, usual.receiving) ||
           best.latency > usual.latency * latency_factor;
}

std::vector<std::string> shortfalls(const Best& best, const Best& usual)
{
    std::vector<std::string> parts;
    const auto compare = [&](const char* verb, std::uint64_t own, std::uint64_t others) {
        if (is_behind(own, others)) {
            parts.push_back(fmt::format("{} {} where most nodes reach {}", verb, describe_bandwidth(own),
                                        describe_bandwidth(others)));
        }
    };
    compare("sends", best.sending, usual.sending);
    compare("receives", best.receiving, usual.receiving);
    if (best.latency > usual.latency * latency_factor) {
        parts.push_back(fmt::format("answers in {} where most nodes take {}", describe_latency(best.latency),
                                    describe_latency(usual.latency)));
    }
    return parts;
}

bool may_be_chance(const Trial& trial, std::uint32_t node, std::span<const Best> bests, const Best& usual)
{
    return std::ranges::none_of(
        std::array{&Best::latency, &Best::sending, &Best::receiving}, [&](Figure figure) {
            return is_slow_in(figure, bests[node], usual) &&
                   chance_of(figure, trial, node, bests, usual) * static_cast<double>(bests.size()) <=
                       most_chance;
        });
}

} // namespace moor::doctor
