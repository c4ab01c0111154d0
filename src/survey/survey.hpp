// The survey: reads this node's interfaces, RDMA devices, GPUs and topology from the kernel and hwloc.
#pragma once

#include "plan/policy.hpp"
#include "plan/task_binding.hpp"
#include "plan/vote.hpp"

namespace moor::survey {

// Returns the interfaces with the policy applied, ready for planner::preferred_interfaces and
// planner::make_record. It takes about a millisecond and resolves no name. hwloc is used only where locality
// matters: on a node with several equal NICs, or with bind=yes.
//
// `launcher` holds the launcher's addresses, such as SLURM_LAUNCH_NODE_IPADDR. The interfaces that route to
// them are marked as the management network.
plan::Inventory read_node(const plan::Policy& policy, std::span<const IpAddress> launcher = {});

// Adds the GPUs and their distances to what read_node gave, if the node has several equal NICs or the job is
// to be explained. It is separate because the GPUs' files wait for a lock of their driver's.
void add_gpus(plan::Inventory& inventory, const plan::Policy& policy);

// The neighbour (ARP) state of `peer` on the interface with that index. It helps to explain a failed probe.
plan::NeighbourState query_neighbour_table(std::uint32_t interface_index, const IpAddress& peer);

// The index of the interface by which the kernel would send from `source` to `peer`. 0 if it has no route.
std::uint32_t query_route(const IpAddress& source, const IpAddress& peer);

// What is wrong with this FI_PROVIDER_PATH here, for NodeRecord::provider_hint. Empty if nothing is.
std::string check_provider_path(std::string_view path);

// The CPUs that this thread may use, with one set for each core, NUMA node or other object of that level, in
// hwloc's order. Empty if hwloc cannot read the machine.
std::vector<CpuSet> cpus_by_level(plan::TopologyLevel level);

} // namespace moor::survey
