// Assigns each task a NIC near its GPUs or its CPUs, and spreads the tasks evenly over the NICs.
#pragma once

#include "plan/plan.hpp"
#include "plan/policy.hpp"
#include "plan/task_binding.hpp"

namespace moor::planner {

// The interfaces that this node would use, judged without the other nodes and without libfabric: the best
// one, and all with the same traits. The policy must have been applied to `interfaces` (see make_record.hpp).
// `nodes` is the number of nodes in the job.
std::vector<const plan::Interface*> preferred_interfaces(const std::vector<plan::Interface>& interfaces,
                                                         const plan::Policy& policy, std::size_t nodes);

// Assigns a NIC to one more task, which may run on the CPUs `allowed`: the least loaded of the nearest
// `interfaces`. If the task has `gpus`, only the NICs that are nearest to one of them count. `others` are the
// node's tasks, with or without a NIC, and `local_size` is their number.
//
// `narrow` is for bind=yes without --cpu-bind. The task then keeps only the CPUs near its NIC, unless that
// would oversubscribe them while other CPUs are idle.
plan::TaskBinding assign_nic(std::span<const plan::Interface* const> interfaces,
                             std::span<const plan::TaskBinding> others, const CpuSet& allowed, int local_size,
                             bool narrow, int cpus_per_task = 1, const std::vector<int>& gpus = {});

// Returns an index into `interfaces` for each task. A task that has been assigned one of them keeps it. The
// result is empty if there is only one interface.
std::vector<std::uint8_t> map_tasks_to_nics(std::span<const plan::Interface* const> interfaces,
                                            std::span<const plan::TaskBinding> tasks);

// The same for the NICs of a proposed network, which are looked up among the node's `interfaces`.
// An agent puts the result in its vote.
std::vector<std::uint8_t> map_tasks_to_nics(const std::vector<plan::Interface>& interfaces,
                                            std::span<const plan::Nic> nics,
                                            std::span<const plan::TaskBinding> tasks);

} // namespace moor::planner
