#include "launch/warden_steps.hpp"

#include "base/text.hpp"
#include "launch/hosts.hpp"
#include "plan/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace moor::launch {
namespace {

// "a100:2" for each of three tasks is "a100:6", with `prefix` before each type.
std::string gpus_for(Rank tasks, const std::string& per_task, std::string_view prefix)
{
    std::vector<std::string> requests;
    for (const std::string& request : plan::split(per_task, ",")) {
        const std::size_t number = request.rfind(':') + 1;
        const auto each =
            std::clamp<std::int64_t>(parse_integer(request.substr(number)).value_or(1), 0, INT32_MAX);
        requests.push_back(fmt::format("{}{}{}", prefix, request.substr(0, number), each * tasks));
    }
    return plan::join(requests, ",");
}

// Before Slurm 23.11, a step that names no GPUs gets the job's share for each of its own tasks, and a warden
// is one task. A step of several nodes can name only a number that every node of the job has.
std::vector<WardenStep> steps_within(const boot::Allocation::Component& component,
                                     std::set<std::string>& wanted)
{
    const HostList nodes = slurm_hosts(component);
    const std::vector<Rank>& tasks = component.tasks_per_node;
    const bool names_gpus = !component.gpus_per_task.empty() && tasks.size() == nodes.size();
    const bool is_even = std::ranges::adjacent_find(tasks, std::not_equal_to()) == tasks.end();

    std::vector<WardenStep> steps;
    for (const Slots& node : nodes) {
        if (wanted.erase(node.host) == 0) {
            continue;
        }
        if (names_gpus && !is_even) {
            steps.push_back({{}, {"--gpus=" + gpus_for(node.count, component.gpus_per_task, "")}});
        } else if (names_gpus && steps.empty()) {
            steps.push_back({{}, {"--gres=" + gpus_for(node.count, component.gpus_per_task, "gpu:")}});
        } else if (steps.empty()) {
            steps.emplace_back();
        }
        steps.back().hosts.push_back(node.host);
    }
    return steps;
}

} // namespace

// One srun for all the components would give its standard input to only one of them.
std::vector<WardenStep> plan_warden_steps(const boot::Allocation& allocation,
                                          const std::vector<std::string>& hosts)
{
    std::set<std::string> wanted(hosts.begin(), hosts.end());
    std::vector<WardenStep> steps;
    for (std::size_t group = 0; group < allocation.components.size(); group++) {
        for (WardenStep& step : steps_within(allocation.components[group], wanted)) {
            if (allocation.is_heterogeneous()) {
                step.options.push_back(fmt::format("--het-group={}", group));
            }
            steps.push_back(std::move(step));
        }
    }
    if (!wanted.empty()) { // srun says what is wrong with them
        steps.push_back({{wanted.begin(), wanted.end()}});
    }
    return steps;
}

} // namespace moor::launch
