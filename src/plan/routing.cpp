#include "plan/routing.hpp"

namespace moor::plan {

Endpoints endpoints_of(const Rails& rails, const Routing& routing, const NodePlan& node, Location location)
{
    const auto is_open = [&](const NicPort& port) {
        return (routing.rails & bit(port.rail)) != 0 && !std::ranges::binary_search(routing.disabled, port);
    };
    std::vector<NicPort> open_nics;
    for (std::size_t nic = 0; nic < node.nics.size(); ++nic) {
        if (const NicPort port = {location.node, 0, std::uint8_t(nic)}; is_open(port)) {
            open_nics.push_back(port);
        }
    }

    // If a rank's assigned NIC is disabled, the ranks of that NIC are spread over the open ones.
    const auto assigned = std::ranges::find(open_nics, node.nic_of(location.local_rank), &NicPort::nic);
    const std::size_t first =
        assigned != open_nics.end() ? assigned - open_nics.begin() : location.local_rank / node.nics.size();
    Endpoints endpoints(rails.width);
    for (std::size_t nth = 0; nth < std::min<std::size_t>(rails.width, open_nics.size()); ++nth) {
        endpoints[nth] = open_nics[(first + nth) % open_nics.size()];
    }
    for (std::size_t rail = 1; rail < rails.count(); ++rail) {
        const NicPort port = {location.node, std::uint8_t(rail), 0};
        endpoints.push_back(is_open(port) ? std::optional(port) : std::nullopt);
    }
    return endpoints;
}

Bits endpoints_between(const Rails& rails, const Endpoints& ours, const Endpoints& theirs)
{
    Bits preferred = 0;
    Bits active = 0;
    Bits standby = 0;
    for (std::size_t position = 0; position < ours.size(); ++position) {
        if (ours[position] && theirs[position]) {
            const std::size_t rail = ours[position]->rail;
            (rails.is_preferred(rail) ? preferred
             : rails.is_active(rail)  ? active
                                      : standby) |= bit(position);
        }
    }
    if (preferred != 0) {
        return preferred & -preferred;
    }
    return active != 0 ? active : standby & -standby;
}

} // namespace moor::plan
