#include "plan/routing.hpp"

#include "planner/network_choice.hpp"

#include <map>

namespace moor::plan {
namespace {

bool is_active(const Rails& rails, std::size_t rail)
{
    return rail == 0 || rails.secondary[rail - 1].is_active;
}

// The kernel routes by destination. So where the lanes have a subnet each, a node that has lost one cannot
// reach the other nodes' lanes in that subnet either.
std::set<NicPort> with_their_subnets(const planner::NetworkChoice& choice, std::set<NicPort> out)
{
    const planner::Network& network = choice.network_of(choice.rail(0));
    if (network.one_subnet || network.members.size() == choice.job().nodes.size()) {
        return out;
    }
    const auto subnet_of = [&](std::size_t node, std::size_t lane) {
        return network.members_on(node)[lane].address_in(choice.job().nodes[node]).subnet();
    };
    std::set<IpAddress> subnets;
    for (const NicPort& port : out) {
        if (port.rail == 0) {
            subnets.insert(subnet_of(index_of(port.node), port.nic));
        }
    }
    for (std::uint32_t node = 0; node < choice.job().nodes.size() && !subnets.empty(); ++node) {
        for (std::size_t lane = 0; lane < network.members_on(node).size(); ++lane) {
            if (subnets.contains(subnet_of(node, lane))) {
                out.insert({NodeId{node}, 0, std::uint8_t(lane)});
            }
        }
    }
    return out;
}

// The sets of rails that nodes have lost altogether, each set once.
std::set<Bits> losses_of(const planner::NetworkChoice& choice, const std::set<NicPort>& out)
{
    std::map<std::pair<NodeId, std::uint8_t>, std::size_t> lanes_lost;
    std::map<NodeId, Bits> by_node;
    for (const NicPort& port : out) {
        const planner::Network& network = choice.network_of(choice.rail(port.rail));
        if (++lanes_lost[{port.node, port.rail}] == network.members_on(index_of(port.node)).size()) {
            by_node[port.node] |= bit(port.rail);
        }
    }
    std::set<Bits> losses = {0};
    for (const auto& entry : by_node) {
        losses.insert(entry.second);
    }
    return losses;
}

bool joins_all(Bits rails, const std::set<Bits>& losses)
{
    return std::ranges::all_of(losses, [&](Bits one) {
        return std::ranges::all_of(losses, [&](Bits other) { return (rails & ~one & ~other) != 0; });
    });
}

} // namespace

std::optional<Routing> route_around(const planner::NetworkChoice& choice, Bits proved,
                                    const std::set<NicPort>& out)
{
    const Rails& rails = choice.rails();
    const std::set<NicPort> barred = with_their_subnets(choice, out);
    const std::set<Bits> losses = losses_of(choice, barred);
    Routing routing = {0};
    for (const bool active : {true, false}) {
        for (std::size_t rail = 0; rail < rails.count(); ++rail) {
            if (is_active(rails, rail) == active && (active || !joins_all(routing.rails, losses))) {
                routing.rails |= bit(rail) & proved;
            }
        }
    }
    if (!joins_all(routing.rails, losses)) {
        return std::nullopt;
    }
    std::ranges::copy_if(barred, std::back_inserter(routing.disabled),
                         [&](const NicPort& port) { return (routing.rails & bit(port.rail)) != 0; });
    return routing;
}

Endpoints endpoints_of(const Rails& rails, const Routing& routing, const NodePlan& node, Location place)
{
    const auto is_open = [&](const NicPort& port) {
        return (routing.rails & bit(port.rail)) != 0 && !std::ranges::binary_search(routing.disabled, port);
    };
    std::vector<NicPort> lanes;
    for (std::size_t lane = 0; lane < node.nics.size(); ++lane) {
        if (const NicPort port = {place.node, 0, std::uint8_t(lane)}; is_open(port)) {
            lanes.push_back(port);
        }
    }

    // The ranks of a lane that is barred spread over the others.
    const auto seat = std::ranges::find(lanes, node.nic_of(place.local_rank), &NicPort::nic);
    const std::size_t first =
        seat != lanes.end() ? seat - lanes.begin() : place.local_rank / node.nics.size();
    Endpoints endpoints(rails.width);
    for (std::size_t nth = 0; nth < std::min<std::size_t>(rails.width, lanes.size()); ++nth) {
        endpoints[nth] = lanes[(first + nth) % lanes.size()];
    }
    for (std::size_t rail = 1; rail < rails.count(); ++rail) {
        const NicPort port = {place.node, std::uint8_t(rail), 0};
        endpoints.push_back(is_open(port) ? std::optional(port) : std::nullopt);
    }
    return endpoints;
}

Bits endpoints_between(const Rails& rails, const Endpoints& ours, const Endpoints& theirs)
{
    Bits active = 0;
    Bits standby = 0;
    for (std::size_t position = 0; position < ours.size(); ++position) {
        if (ours[position] && theirs[position]) {
            (is_active(rails, ours[position]->rail) ? active : standby) |= bit(position);
        }
    }
    return active != 0 ? active : standby & -standby;
}

} // namespace moor::plan
