// Reading what this node has, from netlink, sysfs and hwloc.
#pragma once

#include "plan/pinning.hpp"
#include "plan/vote.hpp"

namespace moor::survey {

// The interfaces, with the policy applied, ready for plan::first_choice and plan::make_record.
// It takes about a millisecond and resolves no name. hwloc is asked only where locality matters: on a node
// with several equal NICs, or with bind=yes. `launcher` holds the addresses at which the launcher is known,
// such as SLURM_LAUNCH_NODE_IPADDR: the interfaces that lead there are the management network.
plan::Inventory read_node(const plan::Policy& policy, std::span<const plan::IpAddress> launcher = {});

// Whether the kernel has heard from `peer` on the interface with that index. For a probe that failed.
plan::Neighbour ask_neighbour_table(std::uint32_t interface_index, const plan::IpAddress& peer);

// The index of the interface by which the kernel would send from `source` to `peer`. 0 if it has no route.
std::uint32_t ask_route(const plan::IpAddress& source, const plan::IpAddress& peer);

// What is wrong with FI_PROVIDER_PATH on this node, for NodeRecord::remark. Empty if nothing is.
std::string check_provider_path(const plan::Policy& policy);

// The CPUs that this thread may use.
plan::CpuSet own_cpus();

// The same, part by part, in the order of the machine. Empty if hwloc cannot tell.
std::vector<plan::CpuSet> parts(plan::Part kind);

} // namespace moor::survey
