#include "agent/nic_assigner.hpp"

#include "planner/gpu_locality.hpp"
#include "planner/nic_assignment.hpp"
#include "slurm/allocation.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

namespace moor::agent {

std::vector<IpAddress> launcher_addresses(const os::Environment& environment)
{
    const auto step = slurm::Allocation::from(environment).step;
    return step && step->launch_address ? std::vector{*step->launch_address} : std::vector<IpAddress>{};
}

plan::Inventory survey_node(const rpc::AgentConfig& config, const plan::Policy& policy)
{
    plan::Inventory inventory = survey::read_node(policy, launcher_addresses(config.environment));
    inventory.name = config.node_name;
    return inventory;
}

rpc::TaskAssignment NicAssigner::assign(std::size_t local_rank, const CpuSet& allowed,
                                        const os::GpuAccess& gpu_access, bool may_narrow_cpus)
{
    try {
        if (!inventory_) {
            policy_ = config_.network_options.policy(config_.environment);
            inventory_ = survey_node(config_, policy_);
            interfaces_ = planner::preferred_interfaces(inventory_->interfaces, policy_, config_.nodes);
        }
        if (inventory_->gpus.empty() && !gpu_access.minors.empty()) {
            survey::add_gpus(*inventory_, policy_);
        }
        tasks_[local_rank] =
            planner::assign_nic(interfaces_, tasks_, allowed, tasks_.size(), policy_.bind && may_narrow_cpus,
                                slurm::Allocation::from(config_.environment).cpus_per_task,
                                planner::gpus_of_task(inventory_->gpus, gpu_access));
    } catch (const Error&) {
        return {};
    }
    return {tasks_[local_rank], tasks_[local_rank].cpus != allowed};
}

} // namespace moor::agent
