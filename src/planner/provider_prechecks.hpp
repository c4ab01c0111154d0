// What keeps one interface from running a provider, as far as its node's record shows without a probe.
#pragma once

#include "plan/fault_table.hpp"
#include "planner/networks.hpp"

namespace moor::planner {

// If a network's members have different obstacles, the one that comes first here is reported.
enum class Obstacle {
    none,
    no_device,        // the provider needs an RDMA device, and the interface has none
    link_down,        // the link is not up, for any reason
    no_address,       // the provider needs an IP address, and the interface has none that can be used
    no_access,        // this user cannot open the device's files
    no_provider,      // libfabric does not offer the provider on this node
    not_on_interface, // libfabric offers the provider, but only on other interfaces
};

// Whether libfabric lists the provider without opening a NIC, so that the listing proves nothing.
bool is_listed_untested(const std::string& provider);

Obstacle obstacle_of(const plan::NodeRecord& node, const NetworkMember& member, const std::string& provider,
                     bool opaque, bool needs_device);

// For any obstacle after `no_device`. `where` names the nodes that have it.
plan::Finding describe_obstacle(Obstacle obstacle, const plan::Interface& interface,
                                const std::string& provider, const std::string& where);

} // namespace moor::planner
