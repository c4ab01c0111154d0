#include "doctor/speeds.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::doctor {
namespace {

// A node is slow if it is worse than the median by these factors. Latency gets more slack, because it also
// depends on the switches between two nodes.
constexpr std::uint64_t bandwidth_factor = 2;
constexpr std::uint64_t latency_factor = 4;

// The accepted probability, for each figure, that some node of a healthy cluster is called slow.
constexpr double max_false_alarm_rate = 1e-4;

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

using Figure = std::uint64_t NodeSpeeds::*;

bool is_slow_in(Figure figure, const NodeSpeeds& best, const NodeSpeeds& usual)
{
    NodeSpeeds alone = usual;
    alone.*figure = best.*figure;
    return is_slow(alone, usual);
}

// If all nodes were alike, any of the measurements could have been this node's. Returns the probability that
// all of its measurements would then be as bad as they are. Returns 0 if the measurements between nodes that
// are not slow do not scatter.
double chance_of(Figure figure, const Trial& trial, std::uint32_t node, std::span<const NodeSpeeds> speeds,
                 const NodeSpeeds& usual)
{
    const bool is_latency = figure == &NodeSpeeds::latency;
    const std::uint64_t own = speeds[node].*figure;
    int tries = 0;
    double others = 0;
    double as_bad = 0;
    bool scatters = false;
    for (const Measurement& one : trial.measurements) {
        const NodeSpeeds seen = {one.latency, one.bandwidth, one.bandwidth};
        if (one.outcome != Outcome::measured) {
            continue;
        }
        if ((figure != &NodeSpeeds::receiving && one.from == node) ||
            (figure != &NodeSpeeds::sending && one.to == node)) {
            tries++;
        } else if (!is_slow_in(is_latency ? figure : &NodeSpeeds::sending, speeds[one.from], usual) &&
                   !is_slow_in(is_latency ? figure : &NodeSpeeds::receiving, speeds[one.to], usual)) {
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

std::vector<NodeSpeeds> best_speeds(const Trial& trial)
{
    std::vector<NodeSpeeds> speeds(trial.nics.size());
    for (const Measurement& one : trial.measurements) {
        if (one.outcome != Outcome::measured) {
            continue;
        }
        for (NodeSpeeds* best : {&speeds[one.from], &speeds[one.to]}) {
            best->latency = best->is_measured() ? std::min(best->latency, one.latency) : one.latency;
        }
        speeds[one.from].sending = std::max(speeds[one.from].sending, one.bandwidth);
        speeds[one.to].receiving = std::max(speeds[one.to].receiving, one.bandwidth);
    }
    return speeds;
}

NodeSpeeds median_of(std::span<const NodeSpeeds> speeds)
{
    NodeSpeeds middle;
    for (const auto figure : {&NodeSpeeds::latency, &NodeSpeeds::sending, &NodeSpeeds::receiving}) {
        std::vector<std::uint64_t> values;
        std::ranges::transform(speeds, std::back_inserter(values), figure);
        middle.*figure = median(std::move(values));
    }
    return middle;
}

bool is_slow(const NodeSpeeds& best, const NodeSpeeds& usual)
{
    return is_behind(best.sending, usual.sending) || is_behind(best.receiving, usual.receiving) ||
           best.latency > usual.latency * latency_factor;
}

std::vector<std::string> shortfalls(const NodeSpeeds& best, const NodeSpeeds& usual)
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

bool may_be_chance(const Trial& trial, std::uint32_t node, std::span<const NodeSpeeds> speeds,
                   const NodeSpeeds& usual)
{
    return std::ranges::none_of(
        std::array{&NodeSpeeds::latency, &NodeSpeeds::sending, &NodeSpeeds::receiving}, [&](Figure figure) {
            return is_slow_in(figure, speeds[node], usual) &&
                   chance_of(figure, trial, node, speeds, usual) * static_cast<double>(speeds.size()) <=
                       max_false_alarm_rate;
        });
}

} // namespace moor::doctor
