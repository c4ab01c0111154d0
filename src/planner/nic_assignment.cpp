#include "planner/nic_assignment.hpp"

#include "planner/score.hpp"

namespace moor::planner {
namespace {

// The score of the stack that this interface can be expected to run. None if it can run none.
std::optional<Score> expected_score(const plan::Interface& interface, const plan::Policy& policy)
{
    std::vector<std::string> stacks;
    if (interface.device && interface.device->inaccessible_file.empty()) {
        const std::string stack = plan::expected_stack(*interface.device);
        if (!interface.addresses.empty() || plan::addressed_by_ip(stack) != true) {
            stacks.push_back(stack);
        }
    }
    if (!interface.addresses.empty()) {
        stacks.insert(stacks.end(), {"net", "tcp;ofi_rxm"});
    }

    std::optional<Score> best;
    for (const std::string& stack : stacks) {
        const plan::PolicyMatch standing = plan::match_policy(stack, policy.providers, policy.deny);
        const bool allowed = standing.verdict == plan::Verdict::allowed;
        const Score next = score({
            .traits = InterfaceTraits::of(interface),
            .interface_preference = interface.match.preference,
            .provider_preference = allowed ? standing.preference : plan::PolicyMatch::unlisted,
            .fit = allowed ? plan::fit_of(stack, interface.device) : plan::Fit::doubtful,
        });
        best = best ? std::min(*best, next) : next;
    }
    return best;
}

// The number of CPUs in the smallest part of the machine that holds the card and most of `cpus`.
int distance_between(const plan::Interface& interface, const CpuSet& cpus)
{
    // The last part is the whole machine, which is no nearer than a card whose place is unknown.
    for (const CpuSet& part : interface.nearby_cpus) {
        if (&part != &interface.nearby_cpus.back() && 2 * (part & cpus).size() > cpus.size()) {
            return part.size();
        }
    }
    return CpuSet::limit;
}

std::size_t least_loaded_of_nearest(std::span<const plan::Interface* const> choice,
                                    std::span<const int> loads, const CpuSet& cpus)
{
    std::vector<std::pair<int, int>> costs;
    for (std::size_t index = 0; index < choice.size(); ++index) {
        costs.emplace_back(distance_between(*choice[index], cpus), loads[index]);
    }
    return std::ranges::min_element(costs) - costs.begin();
}

// For each task, the position of the interface that it is pinned to, or else choice.size().
std::vector<std::size_t> pinned_positions(std::span<const plan::Interface* const> choice,
                                          std::span<const plan::TaskBinding> tasks)
{
    std::vector<std::string> titles;
    for (const plan::Interface* interface : choice) {
        titles.push_back(interface->short_name());
    }
    std::vector<std::size_t> positions;
    for (const plan::TaskBinding& task : tasks) {
        positions.push_back(std::ranges::find(titles, task.interface) - titles.begin());
    }
    return positions;
}

std::vector<int> count_loads(std::size_t choices, std::span<const std::size_t> positions)
{
    std::vector<int> loads(choices + 1);
    for (const std::size_t position : positions) {
        ++loads[position];
    }
    return loads;
}

// The allowed CPUs in the smallest part around `chosen` that has room for all the tasks that will go there.
CpuSet narrowed(std::span<const plan::Interface* const> choice, const plan::Interface& chosen,
                const CpuSet& allowed, int local_size, int cpus_per_task)
{
    for (const CpuSet& part : chosen.nearby_cpus) {
        const std::int64_t inside = std::ranges::count_if(choice, [&](const plan::Interface* interface) {
            return !interface->nearby_cpus.empty() &&
                   (interface->nearby_cpus[0] & part) == interface->nearby_cpus[0];
        });
        const std::int64_t tasks = (local_size * inside + std::ssize(choice) - 1) / std::ssize(choice);
        if (CpuSet kept = allowed & part; !kept.empty() && kept.size() >= tasks * cpus_per_task) {
            return kept;
        }
    }
    return allowed;
}

} // namespace

std::vector<const plan::Interface*> preferred_interfaces(const std::vector<plan::Interface>& interfaces,
                                                         const plan::Policy& policy, std::size_t nodes)
{
    // One node that has shared memory sends nothing, so it shows what it would use among others.
    const bool alone = nodes <= 1 && !policy.shared_memory;
    std::vector<const plan::Interface*> choice;
    for (const bool spans_nodes : {!alone, nodes > 1}) {
        const plan::Interface* best = nullptr;
        std::optional<Score> best_score;
        for (const plan::Interface& interface : interfaces) {
            if (!is_eligible(interface, spans_nodes) || interface.state != plan::LinkState::up) {
                continue;
            }
            if (const auto next = expected_score(interface, policy)) {
                choice.push_back(&interface);
                if (!best_score || *next < *best_score) {
                    best = &interface;
                    best_score = next;
                }
            }
        }
        if (best != nullptr) {
            std::erase_if(choice, [&](const plan::Interface* other) {
                return InterfaceTraits::of(*other) != InterfaceTraits::of(*best);
            });
            break;
        }
    }
    return choice;
}

plan::TaskBinding assign_nic(std::span<const plan::Interface* const> choice,
                             std::span<const plan::TaskBinding> others, const CpuSet& allowed, int local_size,
                             bool narrow, int cpus_per_task)
{
    if (choice.empty()) {
        return {allowed, "", {}};
    }
    const std::vector<int> loads = count_loads(choice.size(), pinned_positions(choice, others));
    const plan::Interface& chosen = *choice[least_loaded_of_nearest(choice, loads, allowed)];
    return {narrow ? narrowed(choice, chosen, allowed, local_size, cpus_per_task) : allowed,
            chosen.short_name(), chosen.addresses.empty() ? IpAddress{} : chosen.addresses.front()};
}

std::vector<std::uint8_t> map_tasks_to_nics(std::span<const plan::Interface* const> choice,
                                            std::span<const plan::TaskBinding> tasks)
{
    if (choice.size() <= 1) {
        return {};
    }
    std::vector<std::size_t> positions = pinned_positions(choice, tasks);
    std::vector<int> loads = count_loads(choice.size(), positions);
    for (std::size_t task = 0; task < tasks.size(); ++task) {
        if (positions[task] == choice.size()) {
            positions[task] = least_loaded_of_nearest(choice, loads, tasks[task].cpus);
            ++loads[positions[task]];
        }
    }
    return {positions.begin(), positions.end()};
}

std::vector<std::uint8_t> map_tasks_to_nics(const std::vector<plan::Interface>& interfaces,
                                            std::span<const plan::Nic> nics,
                                            std::span<const plan::TaskBinding> tasks)
{
    std::vector<plan::Interface> behind;
    for (const plan::Nic& nic : nics) {
        const auto found = std::ranges::find(interfaces, nic.interface, &plan::Interface::short_name);
        behind.push_back(found == interfaces.end() ? plan::Interface{.name = nic.interface} : *found);
    }
    std::vector<const plan::Interface*> choice;
    choice.reserve(behind.size());
    for (const plan::Interface& interface : behind) {
        choice.push_back(&interface);
    }
    return map_tasks_to_nics(choice, tasks);
}

} // namespace moor::planner
