// Assigns each of a node's tasks a NIC, and optionally the CPUs near it, before the task runs.
#pragma once

#include "rpc/messages.hpp"

namespace moor::agent {

// The address of srun's node, if Slurm's variables give it.
std::vector<IpAddress> launcher_addresses(const os::Environment& environment);

// The node's inventory for a job with that environment.
plan::Inventory survey_node(const rpc::AgentConfig& config, const plan::Policy& policy);

class NicAssigner {
public:
    explicit NicAssigner(const rpc::AgentConfig& config) : config_(config), tasks_(config.ranks.size()) {}

    // The first call surveys the node. On any error the task gets no assignment and nothing is reported: the
    // step may not be MPI, and otherwise MPI_Init will meet the same error and report it.
    rpc::TaskAssignment assign(std::size_t local_rank, const CpuSet& allowed, const os::GpuAccess& gpu_access,
                               bool may_narrow_cpus);

    const std::vector<plan::TaskBinding>& tasks() const { return tasks_; }

private:
    const rpc::AgentConfig& config_;
    std::vector<plan::TaskBinding> tasks_;
    std::optional<plan::Inventory> inventory_;
    std::vector<const plan::Interface*> interfaces_;
    plan::Policy policy_;
};

} // namespace moor::agent
