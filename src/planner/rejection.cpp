#include "planner/candidates.hpp"

#include "planner/score.hpp"
#include "util/hostlist.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::planner {
namespace {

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

} // namespace

std::vector<Rejection> rejections(const plan::Job& job, const Ranking& ranking)
{
    const DuplicateAddresses duplicates(job);
    std::vector<bool> in_use(ranking.networks.size());
    for (const Candidate& candidate : ranking.candidates) {
        in_use[candidate.network] = true;
    }

    std::map<std::pair<std::string, std::string>, std::vector<std::string>> nodes; // by subject and reason
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        std::vector<std::string> reasons(node.interfaces.size(), "the other nodes have nothing like it");
        for (std::size_t network = 0; network < in_use.size(); ++network) {
            for (const NetworkMember& member : ranking.networks[network].members_on(index)) {
                std::string& reason = reasons[member.interface];
                reason =
                    in_use[network] || reason.empty() ? "" : "no provider that may be used is offered on it";
            }
        }
        for (std::size_t position = 0; position < reasons.size(); ++position) {
            if (!reasons[position].empty()) {
                const std::string own = why_rejected(job, node.interfaces[position], duplicates);
                nodes[{node.interfaces[position].label(), own.empty() ? reasons[position] : own}].push_back(
                    node.name);
            }
        }
        for (const plan::ProviderStack& stack : node.stacks) {
            if (stack.match.verdict == plan::Verdict::denied) {
                nodes[{stack.provider, "denied by " + job.policy.deny.origin}].push_back(node.name);
            } else if (stack.match.verdict == plan::Verdict::unselected) {
                nodes[{stack.provider, "not selected by " + job.policy.providers.origin}].push_back(
                    node.name);
            }
        }
    }

    std::vector<Rejection> list = ranking.mismatches;
    for (const auto& [key, names] : nodes) {
        const bool everywhere = names.size() == job.nodes.size();
        list.push_back(
            {everywhere ? key.first : fmt::format("{} on {}", key.first, fold_names(names)), key.second});
    }
    return list;
}

} // namespace moor::planner
