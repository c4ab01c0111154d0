// Giving each task a NIC near its CPUs, with the NICs evenly shared.
#pragma once

#include "plan/policy.hpp"

namespace moor::planner {

// The parts of a node that a task can be bound to.
enum class TopologyLevel : std::uint8_t { thread, core, memory_node, package };

struct TaskBinding {
    CpuSet cpus;           // empty if they are not known
    std::string interface; // MOOR_RANK_IFACE; empty if the task was not pinned or the node has nothing
    IpAddress address;     // MOOR_RANK_ADDR is its host(); none on a card with no IP address

    void fields(auto& visit)
    {
        visit("cpus", cpus);
        visit("interface", interface);
        visit("address", address);
    }
};

// Sets each interface's standing. Everything below expects it done.
void apply_policy(std::vector<plan::Interface>& interfaces, const plan::Policy& policy);

// The interfaces that this node would use, as far as it can tell alone and without libfabric: the best one
// and those that are like it. `nodes` is the number in the job.
std::vector<const plan::Interface*> preferred_interfaces(const std::vector<plan::Interface>& interfaces,
                                                         const plan::Policy& policy, std::size_t nodes);

// Pins one more task to the least loaded of the nearest among `choice`. `others` may hold unpinned tasks.
// With `narrow`, which is for bind=yes without --cpu-bind, the task keeps only the CPUs near its NIC, unless
// that would crowd them while others stand idle. `local_size` is the number of tasks on the node.
TaskBinding assign_nic(std::span<const plan::Interface* const> choice, std::span<const TaskBinding> others,
                       const CpuSet& allowed, int local_size, bool narrow, int cpus_per_task = 1);

// For each task, its position in `choice`. A task that is pinned to one of them keeps it.
// Empty if there is only one.
std::vector<std::uint8_t> map_tasks_to_nics(std::span<const plan::Interface* const> choice,
                                            std::span<const TaskBinding> tasks);

} // namespace moor::planner
