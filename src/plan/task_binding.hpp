// Where a task runs on its node: its CPUs, its GPUs and its NIC.
#pragma once

#include "util/cpu_set.hpp"
#include "util/ip_address.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace moor::plan {

// The levels of a node's topology to which a task can be bound, from the smallest.
enum class TopologyLevel : std::uint8_t { thread, core, memory_node, package };

struct TaskBinding {
    CpuSet cpus;                // empty if they are not known
    std::string interface;      // MOOR_RANK_IFACE; empty if the task has not been assigned a NIC
    IpAddress address;          // MOOR_RANK_ADDR is its host(); none if the NIC has no IP address
    std::vector<int> gpus = {}; // see planner::gpus_of_task

    void fields(auto& visit)
    {
        visit("cpus", cpus);
        visit("interface", interface);
        visit("address", address);
        visit("gpus", gpus);
    }
};

} // namespace moor::plan
