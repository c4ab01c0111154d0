#include "diagnose/nic_usage.hpp"

#include <algorithm>

namespace moor::diagnose {
namespace {

// `nic` is null if the job uses no network.
void add_task(NicUse& use, const plan::TaskBinding& task, const plan::Interface* nic)
{
    for (const unsigned cpu : task.cpus.list()) {
        use.cpus.add(cpu);
    }
    for (const int gpu : task.gpus) {
        const auto is_nearer = [&](int other) {
            return nic->distance_from_gpu(other) < nic->distance_from_gpu(gpu);
        };
        if (nic == nullptr) {
            use.gpus[gpu] = std::nullopt;
        } else if (std::ranges::none_of(task.gpus, is_nearer)) {
            use.gpus[gpu] = nic->distance_from_gpu(gpu).shared;
        }
    }
}

} // namespace

std::vector<std::vector<NicUse>> nic_uses(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    auto ranks = job.placement.ranks_by_node();
    ranks.resize(job.nodes.size());
    std::vector<std::vector<NicUse>> all;
    for (std::uint32_t index = 0; index < job.nodes.size(); ++index) {
        const plan::NodeRecord& node = job.nodes[index];
        const plan::NodePlan node_plan = choice.node_plan(NodeId{index});
        std::vector<NicUse>& uses = all.emplace_back(std::max<std::size_t>(1, node_plan.nics.size()));
        std::vector<const plan::Interface*> interfaces(uses.size());
        for (std::size_t nic = 0; nic < node_plan.nics.size(); ++nic) {
            const plan::Interface& interface =
                choice.network_of(*choice.current()).members_on(index)[nic].interface_in(node);
            interfaces[nic] = &interface;
            const auto& device = interface.device;
            uses[nic] = {interface.name, device ? device->with_port() : "", node_plan.nics[nic].address};
        }
        for (std::size_t local = 0; local < ranks[index].size(); ++local) {
            const std::size_t nic = node_plan.nics.empty() ? 0 : node_plan.nic_of(local);
            uses[nic].ranks.push_back(ranks[index][local]);
            if (local < node.tasks.size()) {
                add_task(uses[nic], node.tasks[local], interfaces[nic]);
            }
        }
    }
    return all;
}

} // namespace moor::diagnose
