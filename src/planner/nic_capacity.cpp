#include "planner/nic_capacity.hpp"

#include "plan/provider_fit.hpp"
#include "plan/rxm_pools.hpp"

#include <fmt/core.h>

namespace moor::planner {
namespace {

std::optional<plan::NicLimits> limits_of(const plan::Interface& interface)
{
    return interface.device ? interface.device->limits : std::nullopt;
}

// What one of the node's `nics` NICs has too little of. Empty if the job fits.
std::string describe_shortage(const plan::Job& job, NodeId node, std::int64_t nics,
                              const plan::NicLimits& limits)
{
    const Rank size = job.placement.size();
    const std::int64_t local = std::ssize(job.placement.ranks_on(node));
    const std::int64_t ranks = (local + nics - 1) / nics;
    const std::int64_t peers = job.policy.shared_memory ? size - local : size;
    if (ranks * peers > limits.max_qp) {
        return fmt::format("{} queue pairs, and {} ranks with {} peers each may need {}", limits.max_qp,
                           ranks, peers, ranks * peers);
    }
    const int room = plan::fit_rxm_pools(job.nodes[plan::index_of(node)].lock_limit, size, limits).universe;
    return room < peers ? fmt::format("completion queues for {} peers, and a rank may have {}", room, peers)
                        : "";
}

// The providers that were written for the NIC and need no queue pair for each peer.
std::string advise_on_capacity(const plan::Device& device)
{
    std::string advice;
    for (const plan::Provider& row : plan::provider_table()) {
        if (!row.queue_pair_per_peer && plan::fit_of(row.name, device) == plan::Fit::own) {
            advice += fmt::format("a libfabric with the {} provider, or ", row.name);
        }
    }
    return advice + "fewer ranks with more threads each";
}

} // namespace

std::optional<plan::Finding> find_exceeded_limit(const plan::Job& job, const Network& network,
                                                 std::string_view provider)
{
    if (!plan::provider_of(provider).queue_pair_per_peer) {
        return std::nullopt;
    }
    for (std::uint32_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        const std::span<const NetworkMember> members = network.members_on(index);
        for (const NetworkMember& member : members) {
            const plan::Interface& interface = member.interface_in(node);
            const std::optional<plan::NicLimits> limits = limits_of(interface);
            const std::string shortage =
                limits ? describe_shortage(job, NodeId{index}, std::ssize(members), *limits) : "";
            if (!shortage.empty()) {
                return plan::Finding{fmt::format("{} on {} has {}", interface.label(), node.name, shortage),
                                     "", advise_on_capacity(*interface.device)};
            }
        }
    }
    return std::nullopt;
}

bool holds_same_queues(const plan::Job& job, const Network& first, const Network& secondary,
                       std::string_view provider)
{
    if (!plan::provider_of(provider).queue_pair_per_peer) {
        return true;
    }
    for (std::size_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        const auto own = limits_of(first.members_on(index)[0].interface_in(node));
        const auto other = limits_of(secondary.members_on(index)[0].interface_in(node));
        if (own && other && !plan::fit_rxm_pools(node.lock_limit, job.placement.size(), *own).fits(*other)) {
            return false;
        }
    }
    return true;
}

} // namespace moor::planner
