#include "doctor/judge.hpp"

#include "plan/names.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::doctor {
namespace {

// A healthy network loses none, but a busy host may drop one.
constexpr std::uint32_t least_lost = 3;

constexpr std::size_t failures_of_the_hopeless = 3;
constexpr std::size_t most_paths_named = 8;

// What became of each pair of nodes, with the lower first: a measurement that shows a fault, or null.
using Paths = std::map<Pair, const Measurement*>;

Pair pair_of(const Measurement& measurement)
{
    return std::minmax(measurement.from, measurement.to);
}

// A path is cleared once it has worked both ways.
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

struct Blame {
    std::vector<std::uint32_t> nodes;
    const Measurement* example;
    std::size_t bad_paths;
    std::size_t paths;
};

// A node is to blame if it fails with most of its partners, and with more than one. Only partners that have
// worked with someone count. Its paths then count against nobody else, and what remains is laid on both ends.
std::vector<Blame> lay_blame(Paths paths)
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
        Blame all = {{}, paths.begin()->second, paths.size(), paths.size()};
        std::ranges::transform(paths_of, std::back_inserter(all.nodes),
                               [](const auto& entry) { return entry.first; });
        return {all};
    }

    const auto weigh = [&](std::uint32_t node) {
        Blame blame = {{node}, nullptr, 0, 0};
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
        if (const Blame blame = weigh(entry.first); blame.bad_paths > 1) {
            suspects.emplace(static_cast<double>(blame.bad_paths) / static_cast<double>(blame.paths),
                             entry.first);
        }
    }
    std::vector<Blame> blames;
    for (const auto& suspect : suspects) {
        if (Blame blame = weigh(suspect.second); blame.bad_paths > 1 && 2 * blame.bad_paths > blame.paths) {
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

    std::vector<Complaint> complaints() &&
    {
        weigh_paths("reach", paths_by_reach(trial_), &Judge::describe_failure);
        weigh_paths("loss", paths_by_loss(trial_), &Judge::describe_loss);
        weigh_speeds();
        weigh_ports();
        return std::move(complaints_);
    }

private:
    using Describe = plan::Finding (Judge::*)(const Blame&) const;

    // A node gets one fault, the gravest: one that loses packets is slow too.
    void weigh_paths(const char* check, Paths paths, Describe describe)
    {
        std::erase_if(paths, [&](const auto& path) {
            return at_fault_.contains(path.first.first) || at_fault_.contains(path.first.second);
        });
        std::size_t shared = 0;
        std::set<std::uint32_t> rest;
        for (const Blame& blame : lay_blame(std::move(paths))) {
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

    std::string subject_of(const Blame& blame) const
    {
        return blame.nodes.size() == 1 ? trial_.ports[blame.nodes[0]].label : trial_.network;
    }

    static std::string extent_of(const Blame& blame)
    {
        return blame.nodes.size() > 1 ? "between these nodes"
                                      : fmt::format("with {} of {} partners", blame.bad_paths, blame.paths);
    }

    plan::Finding describe_failure(const Blame& blame) const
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

    plan::Finding describe_loss(const Blame& blame) const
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
                    {fmt::format("{} is slow: it {}", trial_.ports[node].label, plan::join(parts, ", and ")),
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
            std::ranges::transform(trial_.ports, std::back_inserter(values), describe);
            const std::string usual = commonest(values);
            for (std::uint32_t node = 0; node < values.size(); node++) {
                if (!values[node].empty() && values[node] != usual) {
                    complain(Severity::warning, "network", {node},
                             {fmt::format("{} has {} where other nodes have {}", trial_.ports[node].label,
                                          values[node], usual),
                              "", advice});
                }
            }
        };
        compare([](const Port& port) { return port.mtu == 0 ? "" : fmt::format("MTU {}", port.mtu); },
                "give the switch and all the nodes the same MTU");
        compare([](const Port& port) { return port.speed == 0 ? "" : fmt::format("{} Mb/s", port.speed); },
                "reseat or replace the cable, unless the cards differ");

        // A healthy port counts retries too, when its partner is the one at fault.
        for (std::uint32_t node = 0; at_fault_.empty() && node < trial_.ports.size(); node++) {
            if (const Port& port = trial_.ports[node]; !port.risen.empty()) {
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
        Complaint complaint = {severity, check, {}, std::move(finding)};
        for (const std::uint32_t node : nodes) {
            complaint.nodes.push_back(names_[node]);
        }
        if (severity == Severity::fault) {
            at_fault_.insert(nodes.begin(), nodes.end());
            if (const auto& risen = trial_.ports[nodes[0]].risen; nodes.size() == 1 && !risen.empty()) {
                complaint.finding.seen += "; its counters rose: " + plan::describe_counters(risen);
            }
        }
        complaints_.push_back(std::move(complaint));
    }

    const Trial& trial_;
    std::span<const std::string> names_;
    std::set<std::uint32_t> at_fault_;
    std::vector<Complaint> complaints_;
};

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

bool is_lossy(const Measurement& measurement)
{
    return measurement.lost >= least_lost;
}

std::vector<std::uint32_t> hopeless_nodes(const Trial& trial)
{
    std::vector<std::uint32_t> nodes;
    for (const Blame& blame : lay_blame(paths_by_reach(trial))) {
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
    for (const Blame& blame : lay_blame(paths_by_loss(trial))) {
        if (blame.nodes.size() == 1) {
            taken.insert(blame.nodes[0]); // it is slow for a known reason, and would slow a partner down
        }
    }
    for (const Blame& blame : lay_blame(paths_by_reach(trial))) {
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
        if (!trial.ports[node].label.empty() && !taken.contains(node)) {
            (bests[node].latency == 0 || is_slow(bests[node], usual) ? doubted : sound).push_back(node);
        }
    }
    for (std::size_t index = 0; index < std::min(doubted.size(), sound.size()); index++) {
        pairs.emplace_back(doubted[index], sound[(index + attempt) % sound.size()]);
    }
    return pairs;
}

std::vector<Complaint> judge(const Trial& trial, std::span<const std::string> names)
{
    return Judge(trial, names).complaints();
}

std::vector<Complaint> compare_facts(std::span<const Checkup> nodes)
{
    std::map<std::string, std::vector<std::string>> values; // by name, then by node
    for (std::size_t node = 0; node < nodes.size(); node++) {
        for (const Fact& fact : nodes[node].facts) {
            values.try_emplace(fact.name, nodes.size()).first->second[node] = fact.value;
        }
    }
    std::vector<Complaint> complaints;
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

std::vector<Complaint> fold_complaints(std::vector<Complaint> complaints)
{
    std::ranges::stable_sort(complaints, std::greater(), &Complaint::severity);
    std::map<std::string, std::size_t> positions;
    std::vector<Complaint> folded;
    for (Complaint& complaint : complaints) {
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
