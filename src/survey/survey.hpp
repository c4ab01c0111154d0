// Reading what this node has, from netlink, sysfs and hwloc.
#pragma once

#include "plan/policy.hpp"
#include "plan/task_binding.hpp"
#include "plan/vote.hpp"

namespace moor::survey {

// The interfaces, with the policy applied, ready for plan::preferred_interfaces and planner::make_record.
// It takes about a millisecond and resolves no name. hwloc is asked only where locality matters: on a node
// with several equal NICs, or with bind=yes. `launcher` holds the addresses at which the launcher is known,
// such as SLURM_LAUNCH_NODE_IPADDR: the interfaces that lead there are the management network.
plan::Inventory read_node(const plan::Policy& policy, std::span<const IpAddress> launcher = {});

// Whether the kernel has heard from `peer` on the interface with that index. For a probe that failed.
plan::NeighbourState query_neighbour_table(std::uint32_t interface_index, const IpAddress& peer);

// The index of the interface by which the kernel would send from `source` to `peer`. 0 if it has no route.
std::uint32_t query_route(const IpAddress& source, const IpAddress& peer);

// What is wrong with FI_PROVIDER_PATH on this node, for NodeRecord::remark. Empty if nothing is.
std::string check_provider_path(const plan::Policy& policy);

// The CPUs that this thread may use.
CpuSet own_cpus();

// The same, part by part, in the order of the machine. Empty if hwloc cannot tell.
std::vector<CpuSet> cpus_by_level(plan::TopologyLevel kind);

} // namespace moor::survey
