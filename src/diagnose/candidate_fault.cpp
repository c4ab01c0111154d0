#include "diagnose/candidate_fault.hpp"

#include "plan/providers.hpp"
#include "plan/rxm_pools.hpp"
#include "planner/provider_prechecks.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <map>

namespace moor::diagnose {
namespace {

const char* describe_operation(plan::ProbeOperation operation)
{
    switch (operation) {
    case plan::ProbeOperation::small_packet:
        return "a small message";
    case plan::ProbeOperation::full_packet:
        return "a full-size packet";
    case plan::ProbeOperation::packet_burst:
        return "a large message in packets";
    case plan::ProbeOperation::tagged_transfer:
        return "a large tagged transfer";
    case plan::ProbeOperation::read_transfer:
        return "the RDMA read of a large message";
    case plan::ProbeOperation::rma_read:
        break;
    }
    return "a one-sided RDMA read";
}

std::string describe_symptom(const plan::FailedProbe& probe, bool on_link)
{
    const std::string waited = fmt::format("{:.2g} s", seconds(probe.waited));
    const char* operation = describe_operation(probe.operation);
    if (probe.passes_packets() && probe.symptom != plan::Symptom::damaged) {
        return fmt::format("packets pass, but {} {}", operation,
                           probe.detail.empty() ? "had not finished after " + waited
                                                : "failed: " + probe.detail);
    }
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
    case plan::Symptom::damaged:
        return fmt::format("{} delivered other bytes than were sent", operation);
    case plan::Symptom::error:
        break;
    }
    return probe.detail;
}

std::string firewall_advice(const plan::Job& job, const plan::NodeRecord& target, std::string_view protocol)
{
    const std::string ports = job.policy.ports ? fmt::format("ports {}", job.policy.ports->text())
                                               : fmt::format("ports such as {}", target.probe_port);
    const bool set_by_user = job.policy.ports && !job.policy.ports_origin.starts_with("ports=");
    return fmt::format("open {} {} between the nodes, or set {} to a range that is open", protocol, ports,
                       set_by_user ? "MOOR_PORTS" : "ports= in plugstack.conf");
}

// For a path that carries packets, but not what the job needs besides.
void explain_failed_transfer(plan::Finding& finding, const plan::FailedProbe& probe,
                             const std::string& provider)
{
    const bool is_read = probe.operation >= plan::ProbeOperation::read_transfer;
    finding.cause =
        probe.symptom == plan::Symptom::damaged
            ? fmt::format("a fault in {}, the NIC or its firmware", provider)
        : is_read
            ? "the NIC may not reach the program's memory, as with an IOMMU or in a virtual machine, or "
              "the fabric drops bursts"
            : fmt::format("the network drops bursts, or {} has a fault", provider);
    finding.advice = fmt::format(
        "{}FI_LOG_LEVEL=warn to see why, and moorctl doctor --capture=FILE for a bug report",
        probe.operation == plan::ProbeOperation::rma_read ? "MOOR_PROVIDER_RMA=off to do without it, " : "");
}

// One end of a path.
struct PathEnd {
    const plan::NodeRecord& node;
    const plan::Interface& interface;
    IpAddress address;
};

PathEnd end_at(const planner::NetworkChoice& choice, const planner::Candidate& candidate, NodeId id,
               std::uint8_t nic)
{
    const plan::NodeRecord& node = choice.job().nodes[plan::index_of(id)];
    const planner::NetworkMember& member = choice.network_of(candidate).members_on(plan::index_of(id))[nic];
    return {node, member.interface_in(node), candidate.opaque ? IpAddress{} : member.address_in(node)};
}

// Such as "n1 10.2.0.1". The interface is included if its label is not the network's name.
std::string describe_end(const PathEnd& end, const std::string& network, const std::string& address)
{
    const std::string label = end.interface.label();
    return join(split(fmt::format("{} {} {}", end.node.name, label == network ? "" : label,
                                  end.address ? address : ""),
                      " "),
                " ");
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

// For a candidate that failed with GIDs in place of IP addresses.
void blame_missing_address(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                           plan::Finding& finding)
{
    NodeSet nodes;
    const plan::Interface* example = nullptr;
    for (std::uint32_t node = 0; node < choice.job().nodes.size(); ++node) {
        for (const planner::NetworkMember& member : choice.network_of(candidate).members_on(node)) {
            if (member.address == planner::NetworkMember::no_address) {
                nodes.insert(NodeId{node});
                example = example != nullptr ? example : &member.interface_in(choice.job().nodes[node]);
            }
        }
    }
    if (example != nullptr) {
        const plan::Finding missing = planner::describe_obstacle(
            planner::Obstacle::no_address, *example, candidate.provider, names_in(choice.job(), nodes));
        finding = {fmt::format("{}, and GIDs did not work: {}", missing.seen, finding.seen), "",
                   missing.advice};
    }
}

} // namespace

std::optional<plan::Finding> diagnose_candidate(const planner::NetworkChoice& choice,
                                                const planner::Candidate& candidate)
{
    const planner::NetworkChoice::Outcome& outcome = choice.outcome_of(candidate);
    if (!outcome.tried || &candidate == choice.current()) {
        return candidate.known_fault;
    }
    const plan::RoundResult& round = choice.job().rounds[*outcome.round];
    const std::vector<plan::FailedProbe> probes = failed_probes(round);
    if (auto finding = diagnose_lock_limits(choice.job(), round)) {
        return finding;
    }
    plan::Finding finding =
        round.votes[0].trial ? diagnose_trials(choice, candidate, round)
                             : diagnose_probes(choice, candidate, probes, suspects_of(choice.job(), probes));
    if (plan::provider_of(candidate.provider).addressing == plan::Addressing::ip_or_gid) {
        blame_missing_address(choice, candidate, finding);
    }
    return finding;
}

plan::Finding diagnose_probes(const planner::NetworkChoice& choice, const planner::Candidate& candidate,
                              std::span<const plan::FailedProbe> probes, const NodeSet& suspects)
{
    const auto to_suspect =
        std::ranges::find_if(probes, [&](const auto& one) { return suspects.contains(one.path.to); });
    const plan::FailedProbe& probe = to_suspect == probes.end() ? probes[0] : *to_suspect;
    const PathEnd from = end_at(choice, candidate, probe.path.from, probe.path.from_nic);
    const PathEnd to = end_at(choice, candidate, probe.path.to, probe.path.to_nic);
    const std::string& network = choice.network_of(candidate).name;
    const std::string where = names_in(choice.job(), suspects);
    const std::string_view protocol = plan::provider_of(candidate.provider).protocol;
    const bool on_link = !from.address || from.address.contains(to.address);

    plan::Finding finding;
    finding.seen = fmt::format("{} -> {}  {}", describe_end(from, network, from.address.host()),
                               describe_end(to, network, to.address.with_port(to.node.probe_port)),
                               describe_symptom(probe, on_link));
    if (probes.size() > 1) {
        finding.seen += fmt::format(" ({} paths failed)", probes.size());
    }

    if (probe.passes_packets() || probe.symptom == plan::Symptom::damaged) {
        explain_failed_transfer(finding, probe, candidate.provider);
    } else if (probe.symptom == plan::Symptom::large_lost) {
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

std::optional<plan::Finding> diagnose_lock_limits(const plan::Job& job, const plan::RoundResult& round)
{
    // The limit matters only on a node that can open an RDMA device.
    const auto limit_of = [](const plan::NodeRecord& node) {
        const auto opens = [](const plan::Interface& one) {
            return one.device && one.device->inaccessible_file.empty();
        };
        return std::ranges::any_of(node.interfaces, opens) ? node.lock_limit.value_or(UINT64_MAX)
                                                           : UINT64_MAX;
    };
    const std::uint64_t lowest = limit_of(*std::ranges::min_element(job.nodes, {}, limit_of));
    const std::uint64_t highest = limit_of(*std::ranges::max_element(job.nodes, {}, limit_of));
    const std::optional<plan::FailedTrial>& trial = round.votes.at(0).trial;
    const bool ran_out = trial && trial->error == ENOMEM;
    if (lowest == UINT64_MAX || (trial && !ran_out)) {
        return std::nullopt;
    }
    const std::string limited_nodes =
        nodes_that(job, [&](const plan::NodeRecord& node) { return limit_of(node) == lowest; });
    const int peers = job.placement.size();
    const bool is_short =
        ran_out || lowest < static_cast<std::uint64_t>(plan::fit_rxm_pools(lowest, peers).need);
    const plan::Provider row = plan::provider_of(round.provider);
    if (is_short && row.nics == plan::NicFamily::verbs) {
        return plan::lack_of_locked_memory("a rank on " + limited_nodes, lowest, peers);
    }
    if (!trial && row.has_rxm_pools &&
        plan::fit_rxm_pools(lowest, peers).buffer_size != plan::fit_rxm_pools(highest, peers).buffer_size) {
        return plan::unequal_locked_memory(limited_nodes, lowest);
    }
    return std::nullopt;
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

} // namespace moor::diagnose
