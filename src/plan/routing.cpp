#include "plan/routing.hpp"

namespace moor::plan {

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
            (rails.is_active(ours[position]->rail) ? active : standby) |= bit(position);
        }
    }
    return active != 0 ? active : standby & -standby;
}

} // namespace moor::plan
