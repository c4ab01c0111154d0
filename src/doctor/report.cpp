#include "doctor/report.hpp"

#include "diagnose/json.hpp"
#include "doctor/fault_attribution.hpp"
#include "doctor/speeds.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <set>

namespace moor::doctor {
namespace {

// Fields may be added without raising the version.
constexpr int json_version = 1;

// Larger clusters get one mark for each node.
constexpr std::size_t max_nodes_in_grid = 32;
constexpr std::size_t marks_in_a_line = 50;

std::string scaled(double value, std::span<const char* const> units)
{
    std::size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < units.size(); unit++) {
        value /= 1000;
    }
    return fmt::format("{:.{}f} {}", value, value < 10 ? 1 : 0, units[unit]);
}

std::vector<std::string> nodes_at_fault(const Report& report)
{
    std::set<std::string> names;
    for (const Problem& problem : report.problems) {
        if (problem.severity == Severity::fault) {
            names.insert(problem.nodes.begin(), problem.nodes.end());
        }
    }
    return {names.begin(), names.end()};
}

std::string verdict_of(const Report& report)
{
    const std::size_t faults = std::ranges::count(report.problems, Severity::fault, &Problem::severity);
    const std::size_t warnings = report.problems.size() - faults;
    const std::string verdict =
        faults == 0 ? fmt::format("{} {} healthy", fold_names(report.names()),
                                  report.nodes.size() == 1 ? "is" : "are")
                    : fmt::format("{} on {}", quantity(faults, "fault"), fold_names(nodes_at_fault(report)));
    return warnings == 0 ? verdict : fmt::format("{}, with {}", verdict, quantity(warnings, "warning"));
}

// One slow measurement may be due to a busy moment. A path is marked slow only if one of its ends never did
// better with any partner.
char mark_of(const Measurement& measurement, std::span<const NodeSpeeds> speeds, const NodeSpeeds& usual)
{
    const NodeSpeeds& from = speeds[measurement.from];
    const NodeSpeeds& to = speeds[measurement.to];
    const NodeSpeeds path = {std::max(from.latency, to.latency), from.sending, to.receiving};
    return measurement.outcome != Outcome::measured ? 'X'
           : is_lossy(measurement)                  ? 'L'
           : is_slow(path, usual)                   ? 's'
                                                    : '.';
}

// If a path was measured again, the later result replaces the earlier one.
std::string draw_grid(const Trial& trial, std::span<const std::string> names)
{
    const std::vector<NodeSpeeds> speeds = best_speeds(trial);
    const NodeSpeeds usual = median_of(speeds);
    std::vector<std::string> marks(names.size(), std::string(names.size(), ' '));
    for (const Measurement& measurement : trial.measurements) {
        marks[measurement.from][measurement.to] = mark_of(measurement, speeds, usual);
        if (measurement.outcome == Outcome::silent) { // a round trip goes both ways
            marks[measurement.to][measurement.from] = 'X';
        }
    }
    std::vector<std::vector<std::string>> rows = {{"node", "to each", "latency", "sends", "receives"}};
    for (std::size_t node = 0; node < names.size(); node++) {
        marks[node][node] = '\\';
        rows.push_back({names[node], marks[node], describe_latency(speeds[node].latency),
                        describe_bandwidth(speeds[node].sending),
                        describe_bandwidth(speeds[node].receiving)});
    }
    return tabulate(rows) + "\n  (. good, s slow, L lossy, X failed, blank not tried)";
}

std::string draw_strip(const Report& report, const Trial& trial, std::span<const std::string> names)
{
    const std::vector<NodeSpeeds> speeds = best_speeds(trial);
    const NodeSpeeds usual = median_of(speeds);
    const std::vector<std::string> at_fault = nodes_at_fault(report);
    std::vector<std::vector<std::string>> rows;
    for (std::size_t node = 0; node < names.size(); node++) {
        if (node % marks_in_a_line == 0) {
            rows.push_back({names[node], ""});
        }
        rows.back()[1] += std::ranges::binary_search(at_fault, names[node]) ? 'X'
                          : !speeds[node].is_measured()                     ? '-'
                                                                            : '.';
    }
    return fmt::format("{}\n  (a mark for each node, from the one named: . good, X at fault, - not tried)"
                       "\n  the median node answers in {} and receives {}",
                       tabulate(rows), describe_latency(usual.latency), describe_bandwidth(usual.receiving));
}

std::string list_traffic(const Report& report)
{
    std::vector<std::vector<std::string>> rows = {{"step", "result", "median", "slowest"}};
    for (const TrafficResult& result : report.traffic) {
        rows.push_back({result.step, name_of(result.outcome), describe_latency(result.median),
                        describe_latency(result.slowest)});
    }
    return fmt::format("traffic{}{}{}\n\n", report.traffic_network.empty() ? "" : " over ",
                       report.traffic_network, tabulate(rows));
}

} // namespace

std::vector<std::string> Report::names() const
{
    std::vector<std::string> names;
    std::ranges::transform(nodes, std::back_inserter(names), &NodeReport::node);
    return names;
}

bool Report::is_healthy() const
{
    return std::ranges::count(problems, Severity::fault, &Problem::severity) == 0;
}

std::string describe_latency(std::uint64_t nanoseconds)
{
    return nanoseconds == 0 ? "-"
                            : scaled(static_cast<double>(nanoseconds), std::array{"ns", "us", "ms", "s"});
}

std::string describe_bandwidth(std::uint64_t bytes_per_second)
{
    constexpr std::array units = {"B/s", "kB/s", "MB/s", "GB/s"};
    return bytes_per_second == 0 ? "-" : scaled(static_cast<double>(bytes_per_second), units);
}

std::string as_text(const Report& report)
{
    const std::vector<std::string> names = report.names();
    std::vector<std::vector<std::string>> facts;
    for (const Fact& fact : report.nodes[0].facts) {
        facts.push_back({fact.name, fact.value});
    }
    std::string text = fmt::format("{} has{}\n\n", names[0], tabulate(facts));
    for (const Trial& trial : report.trials) {
        text += fmt::format("{} on {}{}\n\n", trial.provider, trial.network,
                            names.size() <= max_nodes_in_grid ? draw_grid(trial, names)
                                                              : draw_strip(report, trial, names));
    }
    if (!report.traffic.empty()) {
        text += list_traffic(report);
    }
    for (const Problem& problem : report.problems) {
        text += fmt::format("{} on {}: {}\n\n", name_of(problem.severity), fold_names(problem.nodes),
                            problem.finding.text());
    }
    return text + "verdict: " + verdict_of(report);
}

std::string as_line(const Report& report)
{
    if (report.is_healthy()) {
        return verdict_of(report);
    }
    const std::string& seen = report.problems[0].finding.seen;
    return fmt::format("{}: {}", verdict_of(report), seen.substr(0, seen.find('\n')));
}

std::string as_json(const Report& report)
{
    diagnose::Json nodes = diagnose::Json::array();
    for (const NodeReport& node : report.nodes) {
        diagnose::Json facts = diagnose::Json::object();
        for (const Fact& fact : node.facts) {
            facts[fact.name] = fact.value;
        }
        nodes.push_back({{"name", node.node}, {"facts", std::move(facts)}});
    }
    return diagnose::one_line({
        {"version", json_version},
        {"healthy", report.is_healthy()},
        {"verdict", verdict_of(report)},
        {"nodes_at_fault", nodes_at_fault(report)},
        {"findings", diagnose::json_of(report.problems)},
        {"nodes", std::move(nodes)},
        {"trials", diagnose::json_of(report.trials)},
        {"traffic_network", report.traffic_network},
        {"traffic", diagnose::json_of(report.traffic)},
    });
}

} // namespace moor::doctor
