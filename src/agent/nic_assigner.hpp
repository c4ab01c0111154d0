// The NIC and the CPUs that each of a node's tasks is given before it runs.
#pragma once

#include "rpc/messages.hpp"

namespace moor::agent {

// Where the launcher is, if it says so.
std::vector<IpAddress> launcher_addresses(const os::Environment& environment);

// The node's inventory for a job with that environment.
plan::Inventory survey_node(const rpc::AgentConfig& brief, const plan::Policy& policy);

class NicAssigner {
public:
    explicit NicAssigner(const rpc::AgentConfig& brief) : brief_(brief), tasks_(brief.ranks.size()) {}

    // The first call surveys the node. On any trouble the task stays unpinned: the step may not be MPI, and
    // MPI_Init will meet the same trouble and report it.
    rpc::TaskAssignment pin(std::size_t local, const CpuSet& allowed, bool may_narrow);

    const std::vector<plan::TaskBinding>& tasks() const { return tasks_; }

private:
    const rpc::AgentConfig& brief_;
    std::vector<plan::TaskBinding> tasks_;
    std::optional<plan::Inventory> inventory_;
    std::vector<const plan::Interface*> choice_;
    bool binds_ = false;
};

} // namespace moor::agent
