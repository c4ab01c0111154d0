#include "mpiexec/proxy_steps.hpp"

#include "hosts/host_list.hpp"
#include "slurm/scontrol.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace moor::mpiexec {
namespace {

// The sum of the counts in a list such as "gpu:a100:2(IDX:0,3),gpu:v100:1(IDX:1),nic:1(IDX:0)".
std::int64_t count_gpus(std::string_view resources)
{
    std::int64_t total = 0;
    for (const std::string& resource : split(resources, ",")) {
        const std::string_view counted = std::string_view(resource).substr(0, resource.find('('));
        if (counted.starts_with("gpu:")) {
            const auto count = parse_integer(counted.substr(counted.rfind(':') + 1));
            total += std::clamp<std::int64_t>(count.value_or(0), 0, INT32_MAX);
        }
    }
    return total;
}

// A step with several nodes can only request a number of GPUs that every node of the job has. So if the
// counts differ, each node gets a step of its own.
std::vector<ProxyStep> steps_within(const slurm::Allocation::Component& component, const GpuCounts& gpus,
                                    std::set<std::string>& wanted)
{
    const auto gpus_of = [&](const hosts::Slots& node) {
        return gpus.contains(node.host) ? gpus.at(node.host) : 0;
    };
    const hosts::HostList nodes = hosts::slurm_hosts(component);
    const bool is_even = std::ranges::adjacent_find(nodes, std::not_equal_to(), gpus_of) == nodes.end();

    std::vector<ProxyStep> steps;
    for (const hosts::Slots& node : nodes) {
        if (wanted.erase(node.host) == 0) {
            continue;
        }
        if (!is_even) {
            steps.push_back({{}, {fmt::format("--gpus={}", gpus_of(node))}});
        } else if (steps.empty() && gpus_of(node) != 0) {
            steps.push_back({{}, {fmt::format("--gres=gpu:{}", gpus_of(node))}});
        } else if (steps.empty()) {
            steps.emplace_back();
        }
        steps.back().hosts.push_back(node.host);
    }
    return steps;
}

} // namespace

// The lines that matter are like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0 GRES=gpu:2(IDX:0-1)".
GpuCounts parse_gpu_counts(std::string_view details)
{
    GpuCounts counts;
    for (const std::string& line : split(details, "\n")) {
        const std::vector<std::string> fields = split(line, " =");
        const auto resources = std::ranges::find(fields, "GRES");
        if (std::distance(resources, fields.end()) > 1 && fields[0] == "Nodes") {
            for (const hosts::Slots& node : hosts::parse_host_list(fields[1])) {
                counts[node.host] = count_gpus(resources[1]);
            }
        }
    }
    return counts;
}

GpuCounts gpus_to_request(const slurm::Allocation& allocation)
{
    GpuCounts counts;
    for (const slurm::Allocation::Component& component : allocation.components) {
        const auto job = parse_integer(component.job);
        if (job && component.divides_gpus && slurm::slurm_version() < "23.11") {
            counts.merge(parse_gpu_counts(slurm::job_details(*job)));
        }
    }
    return counts;
}

// Each component of a heterogeneous job gets its own srun, because a single srun would pass its standard
// input to only one of them.
std::vector<ProxyStep> plan_proxy_steps(const slurm::Allocation& allocation,
                                        const std::vector<std::string>& hosts, const GpuCounts& gpus)
{
    std::set<std::string> wanted(hosts.begin(), hosts.end());
    std::vector<ProxyStep> steps;
    for (std::size_t group = 0; group < allocation.components.size(); group++) {
        for (ProxyStep& step : steps_within(allocation.components[group], gpus, wanted)) {
            if (allocation.is_heterogeneous()) {
                step.options.push_back(fmt::format("--het-group={}", group));
            }
            steps.push_back(std::move(step));
        }
    }
    if (!wanted.empty()) { // not in the allocation: let srun report the error
        steps.push_back({{wanted.begin(), wanted.end()}});
    }
    return steps;
}

} // namespace moor::mpiexec
