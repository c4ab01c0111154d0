#include "diagnose/nic_usage.hpp"

#include <algorithm>

namespace moor::diagnose {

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
        for (std::size_t nic = 0; nic < node_plan.nics.size(); ++nic) {
            const plan::Interface& interface =
                choice.network_of(*choice.current()).members_on(index)[nic].interface_in(node);
            const auto& device = interface.device;
            uses[nic] = {interface.name, device ? device->with_port() : "", node_plan.nics[nic].address};
        }
        for (std::size_t local = 0; local < ranks[index].size(); ++local) {
            NicUse& use = uses[node_plan.nics.empty() ? 0 : node_plan.nic_of(local)];
            use.ranks.push_back(ranks[index][local]);
            for (const unsigned cpu :
                 local < node.tasks.size() ? node.tasks[local].cpus.list() : std::vector<unsigned>{}) {
                use.cpus.add(cpu);
            }
        }
    }
    return all;
}

} // namespace moor::diagnose
