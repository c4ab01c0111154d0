#include "doctor/analysis.hpp"

#include "doctor/fault_attribution.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::doctor {
namespace {

constexpr std::size_t most_paths_named = 8;

// The value that most have. Empty ones do not count.
std::string commonest(std::span<const std::string> values)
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

class Judge {
public:
    Judge(const Trial& trial, std::span<const std::string> names) : trial_(trial), names_(names) {}

    std::vector<Problem> complaints() &&
    {
        weigh_paths("reach", paths_by_reach(trial_), &Judge::describe_failure);
        weigh_paths("loss", paths_by_loss(trial_), &Judge::describe_loss);
        weigh_speeds();
        weigh_ports();
        return std::move(complaints_);
    }

private:
    using Describe = plan::Finding (Judge::*)(const FaultAttribution&) const;

    // A node gets one fault, the gravest: one that loses packets is slow too.
    void weigh_paths(const char* check, Paths paths, Describe describe)
    {
        std::erase_if(paths, [&](const auto& path) {
            return at_fault_.contains(path.first.first) || at_fault_.contains(path.first.second);
        });
        std::size_t shared = 0;
        std::set<std::uint32_t> rest;
        for (const FaultAttribution& blame : attribute_faults(std::move(paths))) {
            if (blame.nodes.size() == 1 || ++shared <= most_paths_named) {
                complain(Severity::fault, check, blame.nodes, (this->*describe)(blame));
            } else {
                rest.insert(blame.nodes.begin(), blame.nodes.end());
            }
        }
        if (!rest.empty()) {
            complain(Severity::fault, check, {rest.begin(), rest.end()},
                     {fmt::format("{} has {} more bad paths among these nodes", trial_.network,
                                  shared - most_paths_named),
                      "a switch, or a link between switches",
                      "--rounds=all --json, and look for what the paths share"});
        }
    }

    std::string subject_of(const FaultAttribution& blame) const
    {
        return blame.nodes.size() == 1 ? trial_.nics[blame.nodes[0]].label : trial_.network;
    }

    static std::string extent_of(const FaultAttribution& blame)
    {
        return blame.nodes.size() > 1 ? "between these nodes"
                                      : fmt::format("with {} of {} partners", blame.bad_paths, blame.paths);
    }

    plan::Finding describe_failure(const FaultAttribution& blame) const
    {
        const std::string subject = subject_of(blame);
        const std::string extent = extent_of(blame);
        switch (blame.example->outcome) {
        case Outcome::large_lost:
            return {fmt::format("{} passes small messages but no large ones, {}", subject, extent),
                    "an MTU mismatch with the switch, or a link that loses most of its packets",
                    "give the switch and all the nodes the same MTU, and check the cable"};
        case Outcome::damaged:
            return {fmt::format("{} delivers bytes that were not sent, {}", subject, extent),
                    "a faulty card, or faulty memory", "keep jobs off the node, and replace the card"};
        case Outcome::failed:
            return {fmt::format("{} fails {}: {}", subject, extent, blame.example->detail)};
        default:
            return {fmt::format("{} carries nothing {}", subject, extent),
                    "an unplugged cable, a switch port or VLAN, or a firewall",
                    "check the cable and the switch port, and that the job's ports are open"};
        }
    }

    plan::Finding describe_loss(const FaultAttribution& blame) const
    {
        const Measurement& example = *blame.example;
        return {fmt::format("{} loses packets {}, such as {} of {} from {} to {}", subject_of(blame),
                            extent_of(blame), example.lost, example.datagrams, names_[example.from],
                            names_[example.to]),
                "a bad cable or transceiver, or an overloaded switch port",
                "reseat or replace the cable, and read the switch port's counters"};
    }

    void weigh_speeds()
    {
        const std::vector<Best> bests = bests_of(trial_);
        if (bests.size() < 3) {
            return; // one's sending is the other's receiving, so neither can be the slow one
        }
        const Best usual = median_of(bests);
        for (std::uint32_t node = 0; node < bests.size(); node++) {
            const std::vector<std::string> parts = shortfalls(bests[node], usual);
            if (!parts.empty() && !at_fault_.contains(node) && !may_be_chance(trial_, node, bests, usual)) {
                complain(
                    Severity::fault, "speed", {node},
                    {fmt::format("{} is slow: it {}", trial_.nics[node].label, join(parts, ", and ")),
                     "a link that has trained down, a card in a narrow PCI slot, a rate limit, or a busy "
                     "node",
                     "compare ethtool or ibstat, and lspci -vv, with a healthy node's"});
            }
        }
    }

    void weigh_ports()
    {
        const auto compare = [&](auto describe, const char* advice) {
            std::vector<std::string> values;
            std::ranges::transform(trial_.nics, std::back_inserter(values), describe);
            const std::string usual = commonest(values);
            for (std::uint32_t node = 0; node < values.size(); node++) {
                if (!values[node].empty() && values[node] != usual) {
                    complain(Severity::warning, "network", {node},
                             {fmt::format("{} has {} where other nodes have {}", trial_.nics[node].label,
                                          values[node], usual),
                              "", advice});
                }
            }
        };
        compare([](const TrialNic& port) { return port.mtu == 0 ? "" : fmt::format("MTU {}", port.mtu); },
                "give the switch and all the nodes the same MTU");
        compare(
            [](const TrialNic& port) { return port.speed == 0 ? "" : fmt::format("{} Mb/s", port.speed); },
            "reseat or replace the cable, unless the cards differ");

        // A healthy port counts retries too, when its partner is the one at fault.
        for (std::uint32_t node = 0; at_fault_.empty() && node < trial_.nics.size(); node++) {
            if (const TrialNic& port = trial_.nics[node]; !port.risen.empty()) {
                complain(
                    Severity::warning, "loss", {node},
                    {fmt::format("{} counted errors: {}", port.label, plan::describe_counters(port.risen)),
                     "", "run doctor again, and replace the cable if they go on rising"});
            }
        }
    }

    void complain(Severity severity, const char* check, const std::vector<std::uint32_t>& nodes,
                  plan::Finding finding)
    {
        Problem complaint = {severity, check, {}, std::move(finding)};
        for (const std::uint32_t node : nodes) {
            complaint.nodes.push_back(names_[node]);
        }
        if (severity == Severity::fault) {
            at_fault_.insert(nodes.begin(), nodes.end());
            if (const auto& risen = trial_.nics[nodes[0]].risen; nodes.size() == 1 && !risen.empty()) {
                complaint.finding.seen += "; its counters rose: " + plan::describe_counters(risen);
            }
        }
        complaints_.push_back(std::move(complaint));
    }

    const Trial& trial_;
    std::span<const std::string> names_;
    std::set<std::uint32_t> at_fault_;
    std::vector<Problem> complaints_;
};

} // namespace

std::vector<Problem> analyse(const Trial& trial, std::span<const std::string> names)
{
    return Judge(trial, names).complaints();
}

std::vector<Problem> compare_facts(std::span<const NodeReport> nodes)
{
    std::map<std::string, std::vector<std::string>> values; // by name, then by node
    for (std::size_t node = 0; node < nodes.size(); node++) {
        for (const Fact& fact : nodes[node].facts) {
            values.try_emplace(fact.name, nodes.size()).first->second[node] = fact.value;
        }
    }
    std::vector<Problem> complaints;
    for (const auto& [name, each] : values) {
        const std::string usual = commonest(each);
        for (std::size_t node = 0; node < nodes.size(); node++) {
            if (!each[node].empty() && each[node] != usual) {
                complaints.push_back(
                    {Severity::warning,
                     "versions",
                     {nodes[node].node},
                     {fmt::format("{}: {}, where other nodes have {}", name, each[node], usual), "",
                      "make it the same on all nodes"}});
            }
        }
    }
    return complaints;
}

std::vector<Problem> merge_problems(std::vector<Problem> complaints)
{
    std::ranges::stable_sort(complaints, std::greater(), &Problem::severity);
    std::map<std::string, std::size_t> positions;
    std::vector<Problem> folded;
    for (Problem& complaint : complaints) {
        const std::string key = complaint.nodes.size() == 1 ? complaint.finding.text() : "";
        const auto [position, is_new] = positions.emplace(key, folded.size());
        if (is_new || key.empty()) {
            folded.push_back(std::move(complaint));
        } else if (std::vector<std::string>& nodes = folded[position->second].nodes;
                   nodes.back() != complaint.nodes[0]) {
            nodes.push_back(complaint.nodes[0]);
        }
    }
    return folded;
}

} // namespace moor::doctor
