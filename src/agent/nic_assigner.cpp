#include "agent/nic_assigner.hpp"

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

plan::Inventory survey_node(const rpc::AgentConfig& brief, const plan::Policy& policy)
{
    plan::Inventory inventory = survey::read_node(policy, launcher_addresses(brief.environment));
    inventory.name = brief.node_name;
    return inventory;
}

rpc::TaskAssignment NicAssigner::pin(std::size_t local, const CpuSet& allowed, bool may_narrow)
{
    try {
        if (!inventory_) {
            const plan::Policy policy = brief_.network_options.policy(brief_.environment);
            inventory_ = survey_node(brief_, policy);
            choice_ = planner::preferred_interfaces(inventory_->interfaces, policy, brief_.nodes);
            binds_ = policy.bind;
        }
        tasks_[local] = planner::assign_nic(choice_, tasks_, allowed, tasks_.size(), binds_ && may_narrow,
                                            slurm::Allocation::from(brief_.environment).cpus_per_task);
    } catch (const Error&) {
        return {};
    }
    return {tasks_[local], tasks_[local].cpus != allowed};
}

} // namespace moor::agent
