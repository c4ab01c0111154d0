#include "planner/rejection.hpp"

#include "planner/score.hpp"
#include "util/hostlist.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::planner {
namespace {

// The names of the nodes to which a rejection applies, by its subject and reason.
using NodesByRejection = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

// A reason that lies in the interface itself. Empty if there is none.
std::string why_rejected(const plan::Job& job, const plan::Interface& interface,
                         const DuplicateAddresses& duplicates)
{
    if (interface.match.verdict == plan::Verdict::denied) {
        return "denied by " + job.policy.deny.origin;
    }
    if (interface.match.verdict == plan::Verdict::unselected) {
        return "not selected by " + job.policy.interfaces.origin;
    }
    if (job.spans_nodes() && interface.medium == plan::Medium::loopback) {
        return "loopback does not leave the node";
    }
    if (interface.state != plan::LinkState::up) {
        return "it " + describe(interface.state);
    }
    if (!is_eligible(interface, job.spans_nodes())) {
        return "a bridge that does not leave the node";
    }
    for (const IpAddress& address : interface.addresses) {
        if (duplicates.contain(address)) {
            return fmt::format("several nodes have the address {}", address.host());
        }
    }
    return interface.addresses.empty() ? "it has no IP address" : "";
}

std::vector<bool> networks_with_candidates(const Ranking& ranking)
{
    std::vector<bool> has_candidate(ranking.networks.size());
    for (const Candidate& candidate : ranking.candidates) {
        has_candidate[candidate.network] = true;
    }
    return has_candidate;
}

// Finds a reason for each interface that is not a member of any of the networks marked in `skipped`.
NodesByRejection reject_interfaces(const plan::Job& job, const Ranking& ranking,
                                   const std::vector<bool>& skipped)
{
    const DuplicateAddresses duplicates(job);
    NodesByRejection nodes;
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        std::vector<std::string> reasons(node.interfaces.size(), "the other nodes have nothing like it");
        for (std::size_t network = 0; network < skipped.size(); ++network) {
            for (const NetworkMember& member : ranking.networks[network].members_on(index)) {
                std::string& reason = reasons[member.interface];
                reason =
                    skipped[network] || reason.empty() ? "" : "no provider that may be used is offered on it";
            }
        }
        for (std::size_t position = 0; position < reasons.size(); ++position) {
            if (!reasons[position].empty()) {
                const plan::Interface& interface = node.interfaces[position];
                const std::string own = why_rejected(job, interface, duplicates);
                nodes[{interface.label(), own.empty() ? reasons[position] : own}].push_back(node.name);
            }
        }
    }
    return nodes;
}

void reject_providers(const plan::Job& job, NodesByRejection& nodes, bool only_denied = false)
{
    for (const plan::NodeRecord& node : job.nodes) {
        for (const plan::ProviderStack& stack : node.stacks) {
            if (stack.match.verdict == plan::Verdict::denied) {
                nodes[{stack.provider, "denied by " + job.policy.deny.origin}].push_back(node.name);
            } else if (stack.match.verdict == plan::Verdict::unselected && !only_denied) {
                nodes[{stack.provider, "not selected by " + job.policy.providers.origin}].push_back(
                    node.name);
            }
        }
    }
}

void append_rejections(const plan::Job& job, const NodesByRejection& nodes, std::vector<Rejection>& list)
{
    for (const auto& [key, names] : nodes) {
        const bool everywhere = names.size() == job.nodes.size();
        list.push_back(
            {everywhere ? key.first : fmt::format("{} on {}", key.first, fold_names(names)), key.second});
    }
}

} // namespace

std::vector<Rejection> rejections(const plan::Job& job, const Ranking& ranking)
{
    std::vector<Rejection> list;
    list.reserve(ranking.mismatches.size());
    for (const Mismatch& mismatch : ranking.mismatches) {
        list.push_back({fmt::format("{} on {}", mismatch.provider, ranking.networks[mismatch.network].name),
                        mismatch.reason});
    }
    NodesByRejection nodes = reject_interfaces(job, ranking, networks_with_candidates(ranking));
    reject_providers(job, nodes);
    append_rejections(job, nodes, list);
    return list;
}

std::vector<Rejection> rejected_interfaces(const plan::Job& job, const Ranking& ranking)
{
    std::vector<bool> skipped = networks_with_candidates(ranking);
    for (const Mismatch& mismatch : ranking.mismatches) {
        skipped[mismatch.network] = true;
    }
    std::vector<Rejection> list;
    append_rejections(job, reject_interfaces(job, ranking, skipped), list);
    return list;
}

std::vector<Rejection> denied_providers(const plan::Job& job)
{
    NodesByRejection nodes;
    reject_providers(job, nodes, true);
    std::vector<Rejection> list;
    append_rejections(job, nodes, list);
    return list;
}

} // namespace moor::planner
