#include "planner/failover_routes.hpp"

#include <map>

namespace moor::planner {
namespace {

// For each node, the set of rails on which it has lost all its NICs. Equal sets appear once.
std::set<plan::Bits> losses_of(const NetworkChoice& choice, const std::set<plan::NicPort>& out)
{
    std::map<std::pair<NodeId, std::uint8_t>, std::size_t> nics_lost;
    std::map<NodeId, plan::Bits> by_node;
    for (const plan::NicPort& port : out) {
        const Network& network = choice.network_of(choice.rail(port.rail));
        if (++nics_lost[{port.node, port.rail}] == network.members_on(plan::index_of(port.node)).size()) {
            by_node[port.node] |= plan::bit(port.rail);
        }
    }
    std::set<plan::Bits> losses = {0};
    for (const auto& entry : by_node) {
        losses.insert(entry.second);
    }
    return losses;
}

bool connects_all_nodes(plan::Bits rails, const std::set<plan::Bits>& losses)
{
    return std::ranges::all_of(losses, [&](plan::Bits one) {
        return std::ranges::all_of(losses, [&](plan::Bits other) { return (rails & ~one & ~other) != 0; });
    });
}

// The sets of rails that are used together, best first.
std::vector<plan::Bits> tiers_of(const plan::Rails& rails)
{
    std::vector<plan::Bits> tiers;
    plan::Bits active = 0;
    std::vector<plan::Bits> standbys;
    for (std::size_t rail = 0; rail < rails.count(); ++rail) {
        if (rails.is_active(rail)) {
            active |= plan::bit(rail);
        } else {
            (rails.is_preferred(rail) ? tiers : standbys).push_back(plan::bit(rail));
        }
    }
    tiers.push_back(active);
    tiers.insert(tiers.end(), standbys.begin(), standbys.end());
    return tiers;
}

} // namespace

std::set<plan::NicPort> with_their_subnets(const NetworkChoice& choice, std::set<plan::NicPort> out)
{
    const Network& network = choice.network_of(choice.rail(0));
    if (network.one_subnet || network.members.size() == choice.job().nodes.size()) {
        return out;
    }
    const auto subnet_of = [&](std::size_t node, std::size_t nic) {
        return network.members_on(node)[nic].address_in(choice.job().nodes[node]).subnet();
    };
    std::set<IpAddress> subnets;
    for (const plan::NicPort& port : out) {
        if (port.rail == 0) {
            subnets.insert(subnet_of(plan::index_of(port.node), port.nic));
        }
    }
    for (std::uint32_t node = 0; node < choice.job().nodes.size() && !subnets.empty(); ++node) {
        for (std::size_t nic = 0; nic < network.members_on(node).size(); ++nic) {
            if (subnets.contains(subnet_of(node, nic))) {
                out.insert({NodeId{node}, 0, std::uint8_t(nic)});
            }
        }
    }
    return out;
}

std::optional<plan::Routing> route_around(const NetworkChoice& choice, plan::Bits proved,
                                          const std::set<plan::NicPort>& out)
{
    const std::set<plan::NicPort> disabled = with_their_subnets(choice, out);
    const std::set<plan::Bits> losses = losses_of(choice, disabled);
    plan::Routing routing = {0};
    for (const plan::Bits tier : tiers_of(choice.rails())) {
        if (!connects_all_nodes(routing.rails, losses)) {
            routing.rails |= tier & proved;
        }
    }
    if (!connects_all_nodes(routing.rails, losses)) {
        return std::nullopt;
    }
    std::ranges::copy_if(disabled, std::back_inserter(routing.disabled), [&](const plan::NicPort& port) {
        return (routing.rails & plan::bit(port.rail)) != 0;
    });
    return routing;
}

} // namespace moor::planner
