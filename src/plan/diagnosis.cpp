#include "plan/diagnosis.hpp"

#include "plan/merit.hpp"
#include "plan/names.hpp"
#include "plan/shortage.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

namespace moor::plan {
namespace {

using NodeSet = std::set<NodeId>;

constexpr std::size_t most_findings = 8;
constexpr std::size_t most_remarks = 3;

std::string names_in(const Job& job, const NodeSet& nodes)
{
    std::vector<std::string> names;
    for (const NodeId node : nodes) {
        names.push_back(job.nodes[index_of(node)].name);
    }
    return fold_names(names);
}

std::vector<FailedProbe> failed_probes(const Round& round)
{
    std::vector<FailedProbe> probes;
    for (const Vote& vote : round.votes) {
        probes.insert(probes.end(), vote.probes.begin(), vote.probes.end());
    }
    return probes;
}

NodeSet ends_of(std::span<const FailedProbe> probes)
{
    NodeSet ends;
    for (const FailedProbe& probe : probes) {
        ends.insert({probe.path.from, probe.path.to});
    }
    return ends;
}

// A node that neither of its probers reached is to blame, rather than they. So is one that reached nobody.
NodeSet suspects_of(const Job& job, std::span<const FailedProbe> probes)
{
    std::map<NodeId, NodeSet> missed_by;
    std::map<NodeId, NodeSet> missing;
    for (const FailedProbe& probe : probes) {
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

std::string what_was_seen(const FailedProbe& probe, bool on_link)
{
    const std::string waited = fmt::format("{:.2g} s", seconds(probe.waited));
    switch (probe.symptom) {
    case Symptom::timed_out:
        return "timed out after " + waited +
               (probe.neighbour == Neighbour::answers  ? "; the neighbour answers ARP, so the link is good"
                : probe.neighbour == Neighbour::silent ? "; the neighbour does not answer ARP"
                : on_link                              ? ""
                                                       : "; the two are not on one subnet");
    case Symptom::refused:
        return "the connection was refused";
    case Symptom::unreachable:
        return probe.neighbour == Neighbour::silent ? "the neighbour does not answer ARP"
                                                    : "there is no route";
    case Symptom::large_lost:
        return "small messages pass, but a large one had not arrived after " + waited;
    case Symptom::stranger:
        return "something answered that is not this job's node";
    case Symptom::misrouted:
        return fmt::format("the route leaves by {}, which the job may not use", probe.detail);
    case Symptom::error:
        break;
    }
    return probe.detail;
}

std::string firewall_advice(const Job& job, const NodeRecord& target, std::string_view protocol)
{
    const std::string ports = job.policy.ports ? fmt::format("ports {}", job.policy.ports->text())
                                               : fmt::format("ports such as {}", target.probe_port);
    const bool users_own = job.policy.ports && !job.policy.ports_origin.starts_with("ports=");
    return fmt::format("open {} {} between the nodes, or set {} to a range that is open", protocol, ports,
                       users_own ? "MOOR_PORTS" : "ports= in plugstack.conf");
}

// One end of a path.
struct End {
    const NodeRecord& node;
    const Interface& interface;
    IpAddress address;
};

End end_at(const Choice& choice, const Candidate& candidate, NodeId id, std::uint8_t lane)
{
    const NodeRecord& node = choice.job().nodes[index_of(id)];
    const Member& member = choice.network_of(candidate).on(index_of(id))[lane];
    return {node, member.in(node), candidate.opaque ? IpAddress{} : member.address_in(node)};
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

Finding diagnose_probes(const Choice& choice, const Candidate& candidate, std::span<const FailedProbe> probes,
                        const NodeSet& suspects)
{
    const auto to_suspect =
        std::ranges::find_if(probes, [&](const auto& one) { return suspects.contains(one.path.to); });
    const FailedProbe& probe = to_suspect == probes.end() ? probes[0] : *to_suspect;
    const End from = end_at(choice, candidate, probe.path.from, probe.path.from_lane);
    const End to = end_at(choice, candidate, probe.path.to, probe.path.to_lane);
    const std::string& network = choice.network_of(candidate).name;
    const std::string where = names_in(choice.job(), suspects);
    const std::string_view protocol = protocol_of(candidate.provider);
    const bool on_link = !from.address || from.address.contains(to.address);

    Finding finding;
    finding.seen = fmt::format("{} -> {}  {}", describe_end(from, network, from.address.host()),
                               describe_end(to, network, to.address.with_port(to.node.probe_port)),
                               what_was_seen(probe, on_link));
    if (probes.size() > 1) {
        finding.seen += fmt::format(" ({} paths failed)", probes.size());
    }

    if (probe.symptom == Symptom::large_lost) {
        finding.cause = fmt::format(
            "an MTU mismatch: {} has MTU {} on {} and {} on {}, and something between them takes less",
            network, from.interface.mtu, from.node.name, to.interface.mtu, to.node.name);
        finding.advice = "give the switch and all the nodes the same MTU";
    } else if (probe.symptom == Symptom::misrouted) {
        finding.cause = "the kernel routes by destination, whichever address a packet is from";
        finding.advice =
            fmt::format("allow {} too, or give {} a routing table of its own with ip rule add from {}",
                        probe.detail, from.interface.name, from.address.host());
    } else if (probe.symptom == Symptom::stranger) {
        finding.cause = fmt::format("another host has the address of {} on {}", to.node.name, network);
        finding.advice = fmt::format("check who has {}", to.address ? to.address.host() : "that address");
    } else if (probe.symptom == Symptom::error) {
        finding.advice = fmt::format("FI_LOG_LEVEL=warn, to see what {} objects to", candidate.provider);
    } else if (probe.neighbour == Neighbour::silent) {
        finding.cause = fmt::format("a cable, switch port or VLAN of {} on {}", network, where);
        finding.advice =
            fmt::format("ping {} from {}, and check the link", to.address.host(), from.node.name);
    } else if (probe.symptom == Symptom::unreachable && probe.neighbour != Neighbour::answers) {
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

Finding diagnose_trials(const Choice& choice, const Candidate& candidate, const Round& round)
{
    const Vote& first = round.votes[0];
    const FailedTrial& trial = *first.trial;
    NodeSet nodes;
    for (const Vote& vote : round.votes) {
        nodes.insert(vote.node);
    }
    const std::string label = end_at(choice, candidate, first.node, trial.lane).interface.label();
    const std::string where = names_in(choice.job(), nodes);
    const std::string what =
        trial.ending == Ending::failed ? "cannot open" : name_of(trial.ending) + std::string(" on");
    return {fmt::format("{} {} {} of {}{}{}", candidate.provider, what, label, where,
                        trial.detail.empty() ? "" : ": ", trial.detail.substr(0, trial.detail.find('\n'))),
            trial.error != 0 ? diagnose({FaultSource::fabric, static_cast<int>(trial.error)}).cause : "",
            fmt::format("FI_LOG_LEVEL=warn to see why, or MOOR_PROVIDER='^{}' to pass it over",
                        candidate.provider)};
}

std::string ranks_line(const Job& job, const NodeSet& nodes)
{
    constexpr std::size_t most_nodes = 4;
    std::vector<std::string> parts;
    for (const NodeId node : nodes) {
        const std::vector<Rank> ranks = job.placement.ranks_on(node);
        std::string folded = fold_numbers(ranks);
        if (std::ranges::count(folded, ',') > 3) {
            folded = fmt::format("{},{},...,{}", ranks[0], ranks[1], ranks.back());
        }
        parts.push_back(fmt::format("{} on {}", folded, job.nodes[index_of(node)].name));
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
    void add(const Choice& choice, const Candidate& candidate, const Finding& finding)
    {
        if (!seen_.insert(finding.seen).second || rows_.size() == most_findings) {
            return;
        }
        rows_.push_back({choice.network_of(candidate).name, candidate.provider, finding.seen});

        // Once TCP has been explained, the same about UDP would only distract.
        if (causes_.size() < most_remarks &&
            (advice_.empty() || fit_of(candidate.provider, {}) != Fit::last_resort)) {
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

Troubles gather_troubles(const Choice& choice)
{
    Troubles troubles;
    for (const Candidate& candidate : choice.ranking().candidates) {
        const Choice::Fate& fate = choice.fate(candidate);
        if (&candidate == choice.current()) {
            break;
        }
        const auto finding = finding_on(choice, candidate);
        if (!finding || (fate.excused && choice.state() != Choice::State::failed)) {
            continue;
        }
        troubles.findings.add(choice, candidate, *finding);
        if (fate.tried) {
            const std::vector<FailedProbe> probes = failed_probes(choice.job().rounds[*fate.round]);
            troubles.ends.merge(ends_of(probes));
            troubles.suspects.merge(suspects_of(choice.job(), probes));
        }
        if (!choice.job().policy.fallback && !fate.excused) {
            break;
        }
    }
    return troubles;
}

// Networks are made of the NICs that work, so a dead one among several is no flaw of any candidate. It was
// meant to be a lane if it has a lane's name on another node, or is in the subnet of one on its own.
std::string list_missing_lanes(const Choice& choice)
{
    const Job& job = choice.job();
    const Network& network = choice.network_of(*choice.current());
    std::set<std::string> titles;
    for (std::size_t node = 0; node < job.nodes.size(); ++node) {
        for (const Member& member : network.on(node)) {
            titles.insert(member.in(job.nodes[node]).title());
        }
    }
    std::map<std::string, NodeSet> missing;
    for (std::uint32_t node = 0; node < job.nodes.size(); ++node) {
        const IpAddress lane = network.on(node)[0].address_in(job.nodes[node]);
        const auto is_beside = [&](const IpAddress& other) {
            return !other.is_link_local() && lane.contains(other);
        };
        for (const Interface& interface : job.nodes[node].interfaces) {
            if (interface.state != LinkState::up && is_eligible(interface, job.spans_nodes()) &&
                (interface.device || is_configured(interface)) &&
                (titles.contains(interface.title()) || std::ranges::any_of(interface.addresses, is_beside))) {
                missing[interface.label() + " " + describe(interface.state)].insert(NodeId{node});
            }
        }
    }
    std::string lines;
    for (const auto& [what, nodes] : missing) {
        lines += fmt::format("\n  {} on {}", what, names_in(job, nodes));
    }
    return lines;
}

std::string who_is_cut_off(const Job& job, const Troubles& troubles)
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

std::optional<Finding> finding_on(const Choice& choice, const Candidate& candidate)
{
    const Choice::Fate& fate = choice.fate(candidate);
    if (!fate.tried || &candidate == choice.current()) {
        return candidate.flaw;
    }
    const Round& round = choice.job().rounds[*fate.round];
    const std::vector<FailedProbe> probes = failed_probes(round);
    if (auto finding = blame_lock_limits(choice.job(), round)) {
        return finding;
    }
    if (round.votes[0].trial) {
        return diagnose_trials(choice, candidate, round);
    }
    return diagnose_probes(choice, candidate, probes, suspects_of(choice.job(), probes));
}

std::string warning(const Choice& choice)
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

std::string failure(const Choice& choice)
{
    const Job& job = choice.job();
    const Troubles troubles = gather_troubles(choice);
    if (troubles.findings.empty()) {
        return describe_shortage(job, choice.ranking());
    }

    std::vector<std::string> limits;
    for (const Selector* selector : {&job.policy.interfaces, &job.policy.providers}) {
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

std::string dead_path(const Choice& choice, const FailedProbe& probe, std::size_t rail)
{
    choice.check(probe.path);
    const Job& job = choice.job();
    const Candidate& candidate = choice.rail(rail);
    Findings findings;
    findings.add(choice, candidate, diagnose_probes(choice, candidate, {&probe, 1}, {probe.path.to}));
    return fmt::format("{} cannot reach {} on {}{}", names_in(job, {probe.path.from}),
                       names_in(job, {probe.path.to}), choice.network_of(candidate).name,
                       findings.text(ranks_line(job, {probe.path.from, probe.path.to})));
}

} // namespace moor::plan
