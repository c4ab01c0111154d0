// The sources of a survey, in the order in which they are read.
#pragma once

#include "plan/inventory.hpp"
#include "survey/node_files.hpp"

namespace moor::survey {

// Reads the netdevs with their addresses and routes from netlink.
std::vector<plan::Interface> read_netdevs(std::span<const IpAddress> launcher);

// Reads sysfs and the device files. Sets each netdev's speed and RDMA port, and adds the RDMA ports that have
// no netdev.
void read_devices(std::vector<plan::Interface>& interfaces, NodeFiles& files);

// Sets each interface's nearby CPUs from sysfs, or from HWLOC_XMLFILE if that is set. An interface with no
// device is left as it is.
void read_locality(std::vector<plan::Interface>& interfaces, NodeFiles& files);

// Reads the NVIDIA GPUs from procfs, in the order of their PCI addresses.
std::vector<plan::Gpu> read_gpus(NodeFiles& files);

// Sets each interface's distance from each of the GPUs, from the same source as read_locality.
void read_gpu_distances(plan::Inventory& inventory, NodeFiles& files);

} // namespace moor::survey
