// The three sources of a survey, in the order in which they are read.
#pragma once

#include "plan/inventory.hpp"

namespace moor::survey {

// From netlink.
std::vector<plan::Interface> read_netdevs(std::span<const IpAddress> launcher);

// From the sysfs and the device files under `root`, which is empty for the real ones. Gives each netdev its
// speed and its RDMA port, and adds the ports that have no netdev.
void read_devices(std::vector<plan::Interface>& interfaces, const std::string& root);

// From hwloc, which obeys HWLOC_XMLFILE. Leaves the interfaces as they are if it cannot tell.
void read_locality(std::vector<plan::Interface>& interfaces);

} // namespace moor::survey
