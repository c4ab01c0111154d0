#include "doctor/analysis.hpp"

#include "doctor/fault_attribution.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::doctor {
namespace {

constexpr std::size_t max_paths_named = 8;

// The most frequent value. Empty values do not count.
std::string most_common(std::span<const std::string> values)
{
    std::map<std::string, int> counts;
    std::string winner;
    for (const std::string& value : values) {
        if (!value.empty() && ++counts[value] > counts[winner]) {
            winner = value;
        }
    }
    return winner;
}

class TrialAnalysis {
public:
    TrialAnalysis(const Trial& trial, std::span<const std::string> names) : trial_(trial), names_(names) {}

    std::vector<Problem> problems() &&
    {
        check_paths("reach", paths_by_reach(trial_), &TrialAnalysis::describe_failure);
        check_paths("loss", paths_by_loss(trial_), &TrialAnalysis::describe_loss);
        check_speeds();
        check_nics();
        return std::move(problems_);
    }

private:
    using Describe = plan::Finding (TrialAnalysis::*)(const FaultAttribution&) const;

    // A node is reported only for its most serious fault. For example, a node that loses packets is also
    // slow.
    void check_paths(const char* check, PathResults paths, Describe describe)
    {
        std::erase_if(paths, [&](const auto& path) {
            return at_fault_.contains(path.first.first) || at_fault_.contains(path.first.second);
        });
        std::size_t shared = 0;
        std::set<std::uint32_t> rest;
        for (const FaultAttribution& fault : attribute_faults(std::move(paths))) {
            if (fault.nodes.size() == 1 || ++shared <= max_paths_named) {
                add_problem(Severity::fault, check, fault.nodes, (this->*describe)(fault));
            } else {
                rest.insert(fault.nodes.begin(), fault.nodes.end());
            }
        }
        if (!rest.empty()) {
            add_problem(Severity::fault, check, {rest.begin(), rest.end()},
                        {fmt::format("{} has {} more bad paths among these nodes", trial_.network,
                                     shared - max_paths_named),
                         "a switch, or a link between switches",
                         "--rounds=all --json, and look for what the paths share"});
        }
    }

    std::string subject_of(const FaultAttribution& fault) const
    {
        return fault.nodes.size() == 1 ? trial_.nics[fault.nodes[0]].label : trial_.network;
    }

    static std::string extent_of(const FaultAttribution& fault)
    {
        return fault.nodes.size() > 1 ? "between these nodes"
                                      : fmt::format("with {} of {} partners", fault.bad_paths, fault.paths);
    }

    plan::Finding describe_failure(const FaultAttribution& fault) const
    {
        const std::string subject = subject_of(fault);
        const std::string extent = extent_of(fault);
        switch (fault.example->outcome) {
        case Outcome::large_lost:
            return {fmt::format("{} passes small messages but no large ones, {}", subject, extent),
                    "an MTU mismatch with the switch, or a link that loses most of its packets",
                    "give the switch and all the nodes the same MTU, and check the cable"};
        case Outcome::damaged:
            return {fmt::format("{} delivers bytes that were not sent, {}", subject, extent),
                    "a faulty card, or faulty memory", "keep jobs off the node, and replace the card"};
        case Outcome::failed:
            return {fmt::format("{} fails {}: {}", subject, extent, fault.example->detail)};
        default:
            return {fmt::format("{} carries nothing {}", subject, extent),
                    "an unplugged cable, a switch port or VLAN, or a firewall",
                    "check the cable and the switch port, and that the job's ports are open"};
        }
    }

    plan::Finding describe_loss(const FaultAttribution& fault) const
    {
        const Measurement& example = *fault.example;
        return {fmt::format("{} loses packets {}, such as {} of {} from {} to {}", subject_of(fault),
                            extent_of(fault), example.lost, example.datagrams, names_[example.from],
                            names_[example.to]),
                "a bad cable or transceiver, or an overloaded switch port",
                "reseat or replace the cable, and read the switch port's counters"};
    }

    void check_speeds()
    {
        const std::vector<NodeSpeeds> speeds = best_speeds(trial_);
        if (std::ranges::count_if(speeds, &NodeSpeeds::is_measured) < 3) {
            return; // with two nodes, one's send rate is the other's receive rate, so neither stands out
        }
        const NodeSpeeds usual = median_of(speeds);
        for (std::uint32_t node = 0; node < speeds.size(); node++) {
            const std::vector<std::string> parts = shortfalls(speeds[node], usual);
            if (!parts.empty() && !at_fault_.contains(node) && !may_be_chance(trial_, node, speeds, usual)) {
                add_problem(
                    Severity::fault, "speed", {node},
                    {fmt::format("{} is slow: it {}", trial_.nics[node].label, join(parts, ", and ")),
                     "a link that has trained down, a card in a narrow PCI slot, a rate limit, or a busy "
                     "node",
                     "compare ethtool or ibstat, and lspci -vv, with a healthy node's"});
            }
        }
    }

    void check_nics()
    {
        const auto compare = [&](auto describe, const char* advice) {
            std::vector<std::string> values;
            std::ranges::transform(trial_.nics, std::back_inserter(values), describe);
            const std::string usual = most_common(values);
            for (std::uint32_t node = 0; node < values.size(); node++) {
                if (!values[node].empty() && values[node] != usual) {
                    add_problem(Severity::warning, "network", {node},
                                {fmt::format("{} has {} where other nodes have {}", trial_.nics[node].label,
                                             values[node], usual),
                                 "", advice});
                }
            }
        };
        compare([](const TrialNic& nic) { return nic.mtu == 0 ? "" : fmt::format("MTU {}", nic.mtu); },
                "give the switch and all the nodes the same MTU");
        compare([](const TrialNic& nic) { return nic.speed == 0 ? "" : fmt::format("{} Mb/s", nic.speed); },
                "reseat or replace the cable, unless the cards differ");

        // A healthy NIC counts retries too when its partner is at fault, so counters alone are reported only
        // if no node is at fault.
        for (std::uint32_t node = 0; at_fault_.empty() && node < trial_.nics.size(); node++) {
            if (const TrialNic& nic = trial_.nics[node]; !nic.risen.empty()) {
                add_problem(
                    Severity::warning, "loss", {node},
                    {fmt::format("{} counted errors: {}", nic.label, plan::describe_counters(nic.risen)), "",
                     "run doctor again, and replace the cable if they go on rising"});
            }
        }
    }

    void add_problem(Severity severity, const char* check, const std::vector<std::uint32_t>& nodes,
                     plan::Finding finding)
    {
        Problem problem = {severity, check, {}, std::move(finding)};
        for (const std::uint32_t node : nodes) {
            problem.nodes.push_back(names_[node]);
        }
        if (severity == Severity::fault) {
            at_fault_.insert(nodes.begin(), nodes.end());
            if (const auto& risen = trial_.nics[nodes[0]].risen; nodes.size() == 1 && !risen.empty()) {
                problem.finding.seen += "; its counters rose: " + plan::describe_counters(risen);
            }
        }
        problems_.push_back(std::move(problem));
    }

    const Trial& trial_;
    std::span<const std::string> names_;
    std::set<std::uint32_t> at_fault_;
    std::vector<Problem> problems_;
};

} // namespace

std::vector<Problem> analyse(const Trial& trial, std::span<const std::string> names)
{
    return TrialAnalysis(trial, names).problems();
}

std::vector<Problem> compare_facts(std::span<const NodeReport> nodes)
{
    std::map<std::string, std::vector<std::string>> values; // by name, then by node
    for (std::size_t node = 0; node < nodes.size(); node++) {
        for (const Fact& fact : nodes[node].facts) {
            values.try_emplace(fact.name, nodes.size()).first->second[node] = fact.value;
        }
    }
    std::vector<Problem> problems;
    for (const auto& [name, each] : values) {
        const std::string usual = most_common(each);
        for (std::size_t node = 0; node < nodes.size(); node++) {
            if (!each[node].empty() && each[node] != usual) {
                problems.push_back(
                    {Severity::warning,
                     "versions",
                     {nodes[node].node},
                     {fmt::format("{}: {}, where other nodes have {}", name, each[node], usual), "",
                      "make it the same on all nodes"}});
            }
        }
    }
    return problems;
}

std::vector<Problem> merge_problems(std::vector<Problem> problems)
{
    std::ranges::stable_sort(problems, std::greater(), &Problem::severity);
    std::map<std::string, std::size_t> positions;
    std::vector<Problem> folded;
    for (Problem& problem : problems) {
        const std::string key = problem.nodes.size() == 1 ? problem.finding.text() : "";
        const auto [position, is_new] = positions.emplace(key, folded.size());
        if (is_new || key.empty()) {
            folded.push_back(std::move(problem));
        } else if (std::vector<std::string>& nodes = folded[position->second].nodes;
                   nodes.back() != problem.nodes[0]) {
            nodes.push_back(problem.nodes[0]);
        }
    }
    return folded;
}

} // namespace moor::doctor
