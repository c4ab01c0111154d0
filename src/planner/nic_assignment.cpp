#include "planner/nic_assignment.hpp"

#include "planner/gpu_locality.hpp"
#include "planner/score.hpp"

#include <map>
#include <tuple>

namespace moor::planner {
namespace {

// The score of the stack that this interface can be expected to run. None if it can run none. `alike` counts
// the node's interfaces by their traits.
std::optional<Score> expected_score(const plan::Interface& interface,
                                    const std::map<InterfaceTraits, std::size_t>& alike,
                                    const plan::Policy& policy)
{
    const InterfaceTraits traits = InterfaceTraits::of(interface);
    const bool is_spare = std::ranges::any_of(alike, [&](const auto& other) {
        return is_spare_beside(traits, alike.at(traits), other.first, other.second);
    });
    std::vector<std::string> stacks;
    if (interface.device && interface.device->inaccessible_file.empty()) {
        const std::string stack = plan::expected_stack(*interface.device);
        if (!interface.addresses.empty() || plan::addressed_by_ip(stack) != true ||
            interface.device->kind == plan::Rdma::infiniband) {
            stacks.push_back(stack);
        }
    }
    for (const plan::Provider& row : plan::provider_table()) {
        if (!interface.addresses.empty() && row.fit_elsewhere == plan::Fit::kernel) {
            stacks.emplace_back(row.name);
        }
    }

    std::optional<Score> best;
    for (const std::string& stack : stacks) {
        const plan::PolicyMatch match = plan::match_policy(stack, policy.providers, policy.deny);
        const bool allowed = match.verdict == plan::Verdict::allowed;
        const Score next = score({
            .traits = traits,
            .interface_preference = interface.match.preference,
            .provider_preference = allowed ? match.preference : plan::PolicyMatch::unlisted,
            .fit = allowed ? plan::fit_of(stack, interface.device) : plan::Fit::doubtful,
            .members = alike.at(traits),
            .is_spare = is_spare,
        });
        best = best ? std::min(*best, next) : next;
    }
    return best;
}

// The distance is the number of CPUs in the smallest topology object that contains the NIC and most of
// `cpus`.
int distance_between(const plan::Interface& interface, const CpuSet& cpus)
{
    // The last object is the whole machine. It counts as no nearer than a NIC of unknown locality.
    for (const CpuSet& nearby : interface.nearby_cpus) {
        if (&nearby != &interface.nearby_cpus.back() && 2 * (nearby & cpus).size() > cpus.size()) {
            return nearby.size();
        }
    }
    return CpuSet::limit;
}

std::size_t least_loaded_of_nearest(std::span<const plan::Interface* const> interfaces,
                                    std::span<const int> loads, const CpuSet& cpus, std::span<const int> gpus)
{
    std::vector<std::tuple<bool, int, int>> costs;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        const plan::Interface& interface = *interfaces[index];
        const bool suits_no_gpu = std::ranges::none_of(
            gpus, [&](int gpu) { return is_nearest_to_gpu(interface, interfaces, gpu); });
        const int cpu_distance = distance_between(interface, cpus);

        // The tasks of one GPU are spread over its NICs, wherever their CPUs are. But a task's CPUs are the
        // best hint at which of several GPUs it will use, and are all that counts if its GPU is near no NIC.
        if (gpus.size() == 1 && interface.distance_from_gpu(gpus[0]) < plan::GpuDistance{}) {
            costs.emplace_back(suits_no_gpu, loads[index], cpu_distance);
        } else {
            costs.emplace_back(suits_no_gpu, cpu_distance, loads[index]);
        }
    }
    return std::ranges::min_element(costs) - costs.begin();
}

// For each task, the index of its assigned interface in `interfaces`, or interfaces.size() if it has none of
// them.
std::vector<std::size_t> assigned_positions(std::span<const plan::Interface* const> interfaces,
                                            std::span<const plan::TaskBinding> tasks)
{
    std::vector<std::string> names;
    for (const plan::Interface* interface : interfaces) {
        names.push_back(interface->short_name());
    }
    std::vector<std::size_t> positions;
    for (const plan::TaskBinding& task : tasks) {
        positions.push_back(std::ranges::find(names, task.interface) - names.begin());
    }
    return positions;
}

std::vector<int> count_loads(std::size_t count, std::span<const std::size_t> positions)
{
    std::vector<int> loads(count + 1);
    for (const std::size_t position : positions) {
        ++loads[position];
    }
    return loads;
}

// The allowed CPUs of the smallest topology object around `chosen` that has room for all the tasks that will
// be assigned to its NICs.
CpuSet narrowed(std::span<const plan::Interface* const> interfaces, const plan::Interface& chosen,
                const CpuSet& allowed, int local_size, int cpus_per_task)
{
    for (const CpuSet& nearby : chosen.nearby_cpus) {
        const std::int64_t inside = std::ranges::count_if(interfaces, [&](const plan::Interface* interface) {
            return !interface->nearby_cpus.empty() &&
                   (interface->nearby_cpus[0] & nearby) == interface->nearby_cpus[0];
        });
        const std::int64_t tasks =
            (local_size * inside + std::ssize(interfaces) - 1) / std::ssize(interfaces);
        if (CpuSet kept = allowed & nearby; !kept.empty() && kept.size() >= tasks * cpus_per_task) {
            return kept;
        }
    }
    return allowed;
}

} // namespace

std::vector<const plan::Interface*> preferred_interfaces(const std::vector<plan::Interface>& interfaces,
                                                         const plan::Policy& policy, std::size_t nodes)
{
    // A single node with shared memory uses no network, so it reports what it would use in a larger job. If
    // it has no such interface, the second pass also allows those that do not leave the node.
    const bool uses_own_network = nodes <= 1 && !policy.shared_memory;
    std::vector<const plan::Interface*> preferred;
    for (const bool spans_nodes : {!uses_own_network, nodes > 1}) {
        const plan::Interface* best = nullptr;
        std::optional<Score> best_score;
        std::vector<const plan::Interface*> usable;
        std::map<InterfaceTraits, std::size_t> alike;
        for (const plan::Interface& interface : interfaces) {
            if (is_eligible(interface, spans_nodes) && interface.state == plan::LinkState::up) {
                usable.push_back(&interface);
                ++alike[InterfaceTraits::of(interface)];
            }
        }
        for (const plan::Interface* interface : usable) {
            if (const auto next = expected_score(*interface, alike, policy)) {
                preferred.push_back(interface);
                if (!best_score || *next < *best_score) {
                    best = interface;
                    best_score = next;
                }
            }
        }
        if (best != nullptr) {
            std::erase_if(preferred, [&](const plan::Interface* other) {
                return InterfaceTraits::of(*other) != InterfaceTraits::of(*best);
            });
            break;
        }
    }
    return preferred;
}

plan::TaskBinding assign_nic(std::span<const plan::Interface* const> interfaces,
                             std::span<const plan::TaskBinding> others, const CpuSet& allowed, int local_size,
                             bool narrow, int cpus_per_task, const std::vector<int>& gpus)
{
    if (interfaces.empty()) {
        return {allowed, "", {}, gpus};
    }
    const std::vector<int> loads = count_loads(interfaces.size(), assigned_positions(interfaces, others));
    const plan::Interface& chosen = *interfaces[least_loaded_of_nearest(interfaces, loads, allowed, gpus)];
    return {narrow ? narrowed(interfaces, chosen, allowed, local_size, cpus_per_task) : allowed,
            chosen.short_name(), chosen.addresses.empty() ? IpAddress{} : chosen.addresses.front(), gpus};
}

std::vector<std::uint8_t> map_tasks_to_nics(std::span<const plan::Interface* const> interfaces,
                                            std::span<const plan::TaskBinding> tasks)
{
    if (interfaces.size() <= 1) {
        return {};
    }
    std::vector<std::size_t> positions = assigned_positions(interfaces, tasks);
    std::vector<int> loads = count_loads(interfaces.size(), positions);
    for (std::size_t task = 0; task < tasks.size(); ++task) {
        if (positions[task] == interfaces.size()) {
            positions[task] = least_loaded_of_nearest(interfaces, loads, tasks[task].cpus, tasks[task].gpus);
            ++loads[positions[task]];
        }
    }
    return {positions.begin(), positions.end()};
}

std::vector<std::uint8_t> map_tasks_to_nics(const std::vector<plan::Interface>& interfaces,
                                            std::span<const plan::Nic> nics,
                                            std::span<const plan::TaskBinding> tasks)
{
    std::vector<plan::Interface> found_interfaces;
    for (const plan::Nic& nic : nics) {
        const auto found = std::ranges::find(interfaces, nic.interface, &plan::Interface::short_name);
        found_interfaces.push_back(found == interfaces.end() ? plan::Interface{.name = nic.interface}
                                                             : *found);
    }
    std::vector<const plan::Interface*> pointers;
    pointers.reserve(found_interfaces.size());
    for (const plan::Interface& interface : found_interfaces) {
        pointers.push_back(&interface);
    }
    return map_tasks_to_nics(pointers, tasks);
}

} // namespace moor::planner
