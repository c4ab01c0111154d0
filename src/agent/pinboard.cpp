#include "agent/pinboard.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "survey/survey.hpp"

namespace moor::agent {

std::vector<plan::IpAddress> launcher_addresses(const boot::Environment& environment)
{
    const auto text = boot::variable(environment, "SLURM_LAUNCH_NODE_IPADDR");
    const auto address = plan::IpAddress::parse(text.value_or(""));
    return address ? std::vector{*address} : std::vector<plan::IpAddress>{};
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
        const auto width = boot::variable(brief_.environment, "SLURM_CPUS_PER_TASK").value_or("");
        tasks_[local] = plan::pin(choice_, tasks_, allowed, tasks_.size(), binds_ && may_narrow,
                                  static_cast<int>(parse_integer(width).value_or(1)));
    } catch (const Error&) {
        return {};
    }
    return {tasks_[local], tasks_[local].cpus != allowed};
}

} // namespace moor::agent
