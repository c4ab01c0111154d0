#include "agent/pinboard.hpp"

#include "base/error.hpp"
#include "boot/allocation.hpp"
#include "survey/survey.hpp"

namespace moor::agent {

std::vector<plan::IpAddress> launcher_addresses(const boot::Environment& environment)
{
    const auto step = boot::Allocation::in(environment).step;
    return step && step->launch_address ? std::vector{*step->launch_address} : std::vector<plan::IpAddress>{};
}

plan::Inventory survey_node(const boot::AgentBrief& brief, const plan::Policy& policy)
{
    plan::Inventory inventory = survey::read_node(policy, launcher_addresses(brief.environment));
    inventory.name = brief.node_name;
    return inventory;
}

boot::Pinned Pinboard::pin(std::size_t local, const plan::CpuSet& allowed, bool may_narrow)
{
    try {
        if (!inventory_) {
            const plan::Policy policy = brief_.wishes.policy(brief_.environment);
            inventory_ = survey_node(brief_, policy);
            choice_ = plan::first_choice(inventory_->interfaces, policy, brief_.nodes);
            binds_ = policy.bind;
        }
        tasks_[local] = plan::pin(choice_, tasks_, allowed, tasks_.size(), binds_ && may_narrow,
                                  boot::Allocation::in(brief_.environment).cpus_per_task);
    } catch (const Error&) {
        return {};
    }
    return {tasks_[local], tasks_[local].cpus != allowed};
}

} // namespace moor::agent
