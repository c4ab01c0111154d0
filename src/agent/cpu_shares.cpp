#include "agent/cpu_shares.hpp"

#include <algorithm>

namespace moor::agent {
namespace {

// The CPUs of one of the `tasks` that share these units.
CpuSet share_of(std::size_t task, std::size_t tasks, const std::vector<CpuSet>& units,
                const rpc::Binding& binding)
{
    std::size_t first = task * binding.width;
    std::size_t end = first + binding.width;
    if (binding.mode == rpc::Binding::Mode::automatic) {
        first = task * units.size() / tasks;
        end = (task + 1) * units.size() / tasks;
    }
    CpuSet share;
    for (std::size_t unit = first; unit < end && !units.empty(); unit++) {
        for (const unsigned cpu : units[unit % units.size()].list()) {
            share.add(cpu);
        }
    }
    return share;
}

} // namespace

std::vector<CpuSet> share_cpus(const std::vector<CpuSet>& units, const std::vector<CpuSet>& groups,
                               std::size_t tasks, const rpc::Binding& binding)
{
    std::vector<CpuSet> shares(tasks);
    const std::size_t stride = std::max<std::size_t>(1, groups.size());
    for (std::size_t group = 0; group < stride && binding.mode != rpc::Binding::Mode::none; group++) {
        std::vector<CpuSet> within = units;
        std::erase_if(within,
                      [&](const CpuSet& unit) { return !groups.empty() && (unit & groups[group]).empty(); });
        const std::size_t members = (tasks + stride - 1 - group) / stride;
        if (binding.mode == rpc::Binding::Mode::automatic && members > within.size()) {
            return std::vector<CpuSet>(tasks);
        }
        for (std::size_t member = 0; member < members; member++) {
            shares[member * stride + group] = share_of(member, members, within, binding);
        }
    }
    return shares;
}

} // namespace moor::agent
