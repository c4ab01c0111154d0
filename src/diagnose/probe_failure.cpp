#include "diagnose/probe_failure.hpp"

#include "diagnose/no_network.hpp"
#include "planner/score.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::diagnose {
namespace {

using NodeSet = std::set<NodeId>;

constexpr std::size_t most_findings = 8;
constexpr std::size_t most_remarks = 3;

std::string names_in(const plan::Job& job, const NodeSet& nodes)
{
    std::vector<std::string> names;
    for (const NodeId node : nodes) {
        names.push_back(job.nodes[plan::index_of(node)].name);
    }
    return fold_names(names);
}

std::vector<plan::FailedProbe> failed_probes(const plan::RoundResult& round)
{
    std::vector<plan::FailedProbe> probes;
    for (const plan::Vote& vote : round.votes) {
        probes.insert(probes.end(), vote.probes.begin(), vote.probes.end());
    }
    return probes;
}

NodeSet ends_of(std::span<const plan::FailedProbe> probes)
{
    NodeSet ends;
    for (const plan::FailedProbe& probe : probes) {
        ends.insert({probe.path.from, probe.path.to});
    }
    return ends;
}

// A node that neither of its probers reached is to blame, rather than they. So is one that reached nobody.
NodeSet suspects_of(const plan::Job& job, std::span<const plan::FailedProbe> probes)
{
    std::map<NodeId, NodeSet> missed_by;
    std::map<NodeId, NodeSet> missing;
    for (const plan::FailedProbe& probe : probes) {
        missed_by[probe.path.to].insert(probe.path.from);
        missing[probe.path.from].insert(probe.path.to);
    }
    const std::size_t partners = std::min<std::size_t>(2, job.nodes.size() - 1);
    for (const auto* failures : {&missed_by, &missing}) {
        NodeSet suspects;
        for (const auto& [node, others] : *failures) {
            if (others.size() >= partners) {
                suspects.insert(node);
            }
        }
        if (!suspects.empty()) {
            return suspects;
        }
    }
    return ends_of(probes);
}

std::string what_was_seen(const plan::FailedProbe& probe, bool on_link)
{
    const std::string waited = fmt::format("{:.2g} s", seconds(probe.waited));
    switch (probe.symptom) {
    case plan::Symptom::timed_out:
        return "timed out after " + waited +
               (probe.neighbour == plan::NeighbourState::answers
                    ? "; the neighbour answers ARP, so the link is good"
                : probe.neighbour == plan::NeighbourState::silent ? "; the neighbour does not answer ARP"
                : on_link                                         ? ""
                                                                  : "; the two are not on one subnet");
    case plan::Symptom::refused:
        return "the connection was refused";
    case plan::Symptom::unreachable:
        return probe.neighbour == plan::NeighbourState::silent ? "the neighbour does not answer ARP"
                                                               : "there is no route";
    case plan::Symptom::large_lost:
        return "small messages pass, but a large one had not arrived after " + waited;
    case plan::Symptom::wrong_peer:
        return "something answered that is not this job's node";
    case plan::Symptom::misrouted:
        return fmt::format("the route leaves by {}, which the job may not use", probe.detail);
    case plan::Symptom::error:
        break;
    }
    return probe.detail;
}

std::string firewall_advice(const plan::Job& job, const plan::NodeRecord& target, std::string_view protocol)
{
    const std::string ports = job.policy.ports ? fmt::format("ports {}", job.policy.ports->text())
                                               : fmt::format("ports such as {}", target.probe_port);
    const bool users_own = job.policy.ports && !job.policy.ports_origin.starts_with("ports=");
    return fmt::format("open {} {} between the nodes, or set {} to a range that is open", protocol, ports,
                       users_own ? "MOOR_PORTS" : "ports= in plugstack.conf");
}

// One end of a path.
struct End {
    const plan::NodeRecord& node;
    const plan::Interface& interface;
    IpAddress address;
};

End end_at(const planner::NetworkChoice& choice, const planner::Candidate& candidate, NodeId id,
           std::uint8_t lane)
{
    const plan::NodeRecord& node = choice.job().nodes[plan::index_of(id)];
    const planner::NetworkMember& member = choice.network_of(candidate).members_on(plan::index_of(id))[lane];
    return {node, member.interface_in(node), candidate.opaque ? IpAddress{} : member.address_in(node)};
}

// "n1 10.2.0.1", with the interface where the network's name does not tell it.
std::string describe_end(const End& end, const std::string& network, const std::string& address)
{
    const std::string label = end.interface.label();
    return join(split(fmt::format("{} {} {}", end.node.name, label == network ? "" : label,
                                  end.address ? address : ""),
                      " "),
                " ");
}

plan::Finding diagnose_probes(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                              std::span<const plan::FailedProbe> probes, const NodeSet& suspects)
{
    const auto to_suspect =
        std::ranges::find_if(probes, [&](const auto& one) { return suspects.contains(one.path.to); });
    const plan::FailedProbe& probe = to_suspect == probes.end() ? probes[0] : *to_suspect;
    const End from = end_at(choice, candidate, probe.path.from, probe.path.from_nic);
    const End to = end_at(choice, candidate, probe.path.to, probe.path.to_nic);
    const std::string& network = choice.network_of(candidate).name;
    const std::string where = names_in(choice.job(), suspects);
    const std::string_view protocol = plan::protocol_of(candidate.provider);
    const bool on_link = !from.address || from.address.contains(to.address);

    plan::Finding finding;
    finding.seen = fmt::format("{} -> {}  {}", describe_end(from, network, from.address.host()),
                               describe_end(to, network, to.address.with_port(to.node.probe_port)),
                               what_was_seen(probe, on_link));
    if (probes.size() > 1) {
        finding.seen += fmt::format(" ({} paths failed)", probes.size());
    }

    if (probe.symptom == plan::Symptom::large_lost) {
        finding.cause = fmt::format(
            "an MTU mismatch: {} has MTU {} on {} and {} on {}, and something between them takes less",
            network, from.interface.mtu, from.node.name, to.interface.mtu, to.node.name);
        finding.advice = "give the switch and all the nodes the same MTU";
    } else if (probe.symptom == plan::Symptom::misrouted) {
        finding.cause = "the kernel routes by destination, whichever address a packet is from";
        finding.advice =
            fmt::format("allow {} too, or give {} a routing table of its own with ip rule add from {}",
                        probe.detail, from.interface.name, from.address.host());
    } else if (probe.symptom == plan::Symptom::wrong_peer) {
        finding.cause = fmt::format("another host has the address of {} on {}", to.node.name, network);
        finding.advice = fmt::format("check who has {}", to.address ? to.address.host() : "that address");
    } else if (probe.symptom == plan::Symptom::error) {
        finding.advice = fmt::format("FI_LOG_LEVEL=warn, to see what {} objects to", candidate.provider);
    } else if (probe.neighbour == plan::NeighbourState::silent) {
        finding.cause = fmt::format("a cable, switch port or VLAN of {} on {}", network, where);
        finding.advice =
            fmt::format("ping {} from {}, and check the link", to.address.host(), from.node.name);
    } else if (probe.symptom == plan::Symptom::unreachable &&
               probe.neighbour != plan::NeighbourState::answers) {
        finding.cause = fmt::format("a missing route on {}", from.node.name);
        finding.advice = fmt::format("ip route get {} on {}", to.address.host(), from.node.name);
    } else if (protocol.empty()) {
        finding.cause =
            fmt::format("the fabric does not carry RDMA to {}, or its locked-memory limit is too low", where);
        finding.advice = fmt::format("fi_pingpong -e rdm -p '{}' between {} and {}, and ulimit -l in the job",
                                     candidate.provider, from.node.name, to.node.name);
    } else {
        finding.cause = fmt::format("a firewall on {}{}", where, on_link ? "" : ", or a missing route");
        finding.advice = firewall_advice(choice.job(), to.node, protocol);
    }
    return finding;
}

plan::Finding diagnose_trials(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                              const plan::RoundResult& round)
{
    const plan::Vote& first = round.votes[0];
    const plan::FailedTrial& trial = *first.trial;
    NodeSet nodes;
    for (const plan::Vote& vote : round.votes) {
        nodes.insert(vote.node);
    }
    const std::string label = end_at(choice, candidate, first.node, trial.nic).interface.label();
    const std::string where = names_in(choice.job(), nodes);
    const std::string what =
        trial.mode == plan::FailureMode::failed ? "cannot open" : name_of(trial.mode) + std::string(" on");
    return {fmt::format("{} {} {} of {}{}{}", candidate.provider, what, label, where,
                        trial.detail.empty() ? "" : ": ", trial.detail.substr(0, trial.detail.find('\n'))),
            trial.error != 0
                ? plan::describe_fault({plan::FaultSource::fabric, static_cast<int>(trial.error)}).cause
                : "",
            fmt::format("FI_LOG_LEVEL=warn to see why, or MOOR_PROVIDER='^{}' to pass it over",
                        candidate.provider)};
}

std::string ranks_line(const plan::Job& job, const NodeSet& nodes)
{
    constexpr std::size_t most_nodes = 4;
    std::vector<std::string> parts;
    for (const NodeId node : nodes) {
        const std::vector<Rank> ranks = job.placement.ranks_on(node);
        std::string folded = fold_numbers(ranks);
        if (std::ranges::count(folded, ',') > 3) {
            folded = fmt::format("{},{},...,{}", ranks[0], ranks[1], ranks.back());
        }
        parts.push_back(fmt::format("{} on {}", folded, job.nodes[plan::index_of(node)].name));
        if (parts.size() == most_nodes && nodes.size() > most_nodes) {
            parts.emplace_back("and more");
            break;
        }
    }
    return nodes.empty() ? "" : "\n  ranks: " + join(parts, "; ");
}

// The body of a message: a row for each finding, then the causes and the advice.
class Findings {
public:
    void add(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
             const plan::Finding& finding)
    {
        if (!seen_.insert(finding.seen).second || rows_.size() == most_findings) {
            return;
        }
        rows_.push_back({choice.network_of(candidate).name, candidate.provider, finding.seen});

        // Once TCP has been explained, the same about UDP would only distract.
        if (causes_.size() < most_remarks &&
            (advice_.empty() || plan::fit_of(candidate.provider, {}) != plan::Fit::last_resort)) {
            add_once(causes_, finding.cause);
            add_once(advice_, finding.advice);
        }
    }

    bool empty() const { return rows_.empty(); }

    std::string text(const std::string& ranks) const
    {
        std::string lines = tabulate(rows_) + ranks;
        for (const std::string& cause : causes_) {
            lines += "\n  likely cause: " + cause;
        }
        for (const std::string& advice : advice_) {
            lines += "\n  try: " + advice;
        }
        return lines;
    }

private:
    std::set<std::string> seen_;
    std::vector<std::vector<std::string>> rows_;
    std::vector<std::string> causes_;
    std::vector<std::string> advice_;
};

// Everything that went wrong ahead of the current candidate, and the nodes that the probes point to.
struct Troubles {
    Findings findings;
    NodeSet ends;
    NodeSet suspects;
};

Troubles gather_troubles(const planner::NetworkChoice& choice)
{
    Troubles troubles;
    for (const planner::Candidate& candidate : choice.ranking().candidates) {
        const planner::NetworkChoice::Outcome& fate = choice.outcome_of(candidate);
        if (&candidate == choice.current()) {
            break;
        }
        const auto finding = diagnose_candidate(choice, candidate);
        if (!finding ||
            (fate.only_cross_subnet_failed && choice.state() != planner::NetworkChoice::State::failed)) {
            continue;
        }
        troubles.findings.add(choice, candidate, *finding);
        if (fate.tried) {
            const std::vector<plan::FailedProbe> probes = failed_probes(choice.job().rounds[*fate.round]);
            troubles.ends.merge(ends_of(probes));
            troubles.suspects.merge(suspects_of(choice.job(), probes));
        }
        if (!choice.job().policy.fallback && !fate.only_cross_subnet_failed) {
            break;
        }
    }
    return troubles;
}

// Networks are made of the NICs that work, so a dead one among several is no flaw of any candidate. It was
// meant to be a lane if it has a lane's name on another node, or is in the subnet of one on its own.
std::string list_missing_lanes(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const planner::Network& network = choice.network_of(*choice.current());
    std::set<std::string> titles;
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        for (const planner::NetworkMember& member : network.members_on(node)) {
            titles.insert(member.interface_in(job.nodes[node]).short_name());
        }
    }
    std::map<std::string, NodeSet> missing;
    for (std::uint32_t node = 0; node < job.nodes.size(); ++node) {
        const IpAddress lane = network.members_on(node)[0].address_in(job.nodes[node]);
        const auto is_beside = [&](const IpAddress& other) {
            return !other.is_link_local() && lane.contains(other);
        };
        for (const plan::Interface& interface : job.nodes[node].interfaces) {
            if (interface.state != plan::LinkState::up &&
                planner::is_eligible(interface, job.spans_nodes()) &&
                (interface.device || planner::is_configured(interface)) &&
                (titles.contains(interface.short_name()) ||
                 std::ranges::any_of(interface.addresses, is_beside))) {
                missing[interface.label() + " " + planner::describe(interface.state)].insert(NodeId{node});
            }
        }
    }
    std::string lines;
    for (const auto& [what, nodes] : missing) {
        lines += fmt::format("\n  {} on {}", what, names_in(job, nodes));
    }
    return lines;
}

std::string who_is_cut_off(const plan::Job& job, const Troubles& troubles)
{
    if (troubles.ends.empty()) {
        return fmt::format("{} cannot open an endpoint", all_names(job));
    }
    if (troubles.ends.size() == 2) {
        return fmt::format("{} and {} cannot reach each other", names_in(job, {*troubles.ends.begin()}),
                           names_in(job, {*troubles.ends.rbegin()}));
    }
    return fmt::format("{} cannot reach {}", names_in(job, troubles.suspects),
                       2 * troubles.suspects.size() > job.nodes.size() ? "each other" : "the other nodes");
}

} // namespace

std::optional<plan::Finding> diagnose_candidate(const planner::NetworkChoice& choice,
                                                const planner::Candidate& candidate)
{
    const planner::NetworkChoice::Outcome& fate = choice.outcome_of(candidate);
    if (!fate.tried || &candidate == choice.current()) {
        return candidate.known_fault;
    }
    const plan::RoundResult& round = choice.job().rounds[*fate.round];
    const std::vector<plan::FailedProbe> probes = failed_probes(round);
    if (auto finding = blame_lock_limits(choice.job(), round)) {
        return finding;
    }
    if (round.votes[0].trial) {
        return diagnose_trials(choice, candidate, round);
    }
    return diagnose_probes(choice, candidate, probes, suspects_of(choice.job(), probes));
}

std::string fallback_warning(const planner::NetworkChoice& choice)
{
    if (choice.current() == nullptr) {
        return "";
    }
    const Troubles troubles = gather_troubles(choice);
    const std::string chosen =
        fmt::format("{} on {}", choice.provider(), choice.network_of(*choice.current()).name);
    const std::string remarks = list_remarks(choice.job());
    if (troubles.findings.empty()) {
        if (const std::string missing = list_missing_lanes(choice); !missing.empty()) {
            return fmt::format("using {} with fewer NICs than it should have{}{}\n"
                               "  try: check their cables and switch ports",
                               chosen, missing, remarks);
        }
        return remarks.empty()
                   ? ""
                   : fmt::format("using {}, but libfabric may lack a better provider{}", chosen, remarks);
    }
    return fmt::format("falling back to {}, because a better network does not work{}{}", chosen,
                       troubles.findings.text(ranks_line(choice.job(), troubles.suspects)), remarks);
}

std::string failure_message(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const Troubles troubles = gather_troubles(choice);
    if (troubles.findings.empty()) {
        return no_network_message(job, choice.ranking());
    }

    std::vector<std::string> limits;
    for (const plan::Selector* selector : {&job.policy.interfaces, &job.policy.providers}) {
        if (!selector->empty() && !selector->preference_only) {
            limits.push_back(selector->origin);
        }
    }
    const std::string scope = !job.policy.fallback ? "on the best network, and fallback=no allows no other"
                              : limits.empty()     ? "on any network"
                                                   : "on any network allowed by " + join(limits, " and ");
    const NodeSet& involved = troubles.ends.size() == 2 ? troubles.ends : troubles.suspects;
    return fmt::format("{} {}{}{}", who_is_cut_off(job, troubles), scope,
                       troubles.findings.text(ranks_line(job, involved)),
                       list_remarks(job) + (job.rounds.empty() ? list_interfaces(job) : ""));
}

std::string dead_path_message(const planner::NetworkChoice& choice, const plan::FailedProbe& probe,
                              std::size_t rail)
{
    choice.check(probe.path);
    const plan::Job& job = choice.job();
    const planner::Candidate& candidate = choice.rail(rail);
    Findings findings;
    findings.add(choice, candidate, diagnose_probes(choice, candidate, {&probe, 1}, {probe.path.to}));
    return fmt::format("{} cannot reach {} on {}{}", names_in(job, {probe.path.from}),
                       names_in(job, {probe.path.to}), choice.network_of(candidate).name,
                       findings.text(ranks_line(job, {probe.path.from, probe.path.to})));
}

} // namespace moor::diagnose
