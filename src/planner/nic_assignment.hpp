// Giving each task a NIC near its CPUs, with the NICs evenly shared.
#pragma once

#include "plan/plan.hpp"
#include "plan/policy.hpp"
#include "plan/task_binding.hpp"

namespace moor::planner {

// The interfaces that this node would use, as far as it can tell alone and without libfabric: the best one
// and those that are like it. `nodes` is the number in the job.
std::vector<const plan::Interface*> preferred_interfaces(const std::vector<plan::Interface>& interfaces,
                                                         const plan::Policy& policy, std::size_t nodes);

// Pins one more task to the least loaded of the nearest among `choice`. `others` may hold unpinned tasks.
// With `narrow`, which is for bind=yes without --cpu-bind, the task keeps only the CPUs near its NIC, unless
// that would crowd them while others stand idle. `local_size` is the number of tasks on the node.
plan::TaskBinding assign_nic(std::span<const plan::Interface* const> choice,
                             std::span<const plan::TaskBinding> others, const CpuSet& allowed, int local_size,
                             bool narrow, int cpus_per_task = 1);

// For each task, its position in `choice`. A task that is pinned to one of them keeps it.
// Empty if there is only one.
std::vector<std::uint8_t> map_tasks_to_nics(std::span<const plan::Interface* const> choice,
                                            std::span<const plan::TaskBinding> tasks);

// The same for the NICs of a proposed network, which are looked up among the node's `interfaces`.
// An agent puts the result in its vote.
std::vector<std::uint8_t> map_tasks_to_nics(const std::vector<plan::Interface>& interfaces,
                                            std::span<const plan::Nic> nics,
                                            std::span<const plan::TaskBinding> tasks);

} // namespace moor::planner
