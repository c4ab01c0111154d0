#include "planner/make_record.hpp"

#include "planner/domains.hpp"
#include "planner/score.hpp"

namespace moor::planner {
namespace {

// A host of containers may have thousands of interfaces, nearly all of them useless to a job.
constexpr std::size_t max_unconfigured = 40;

// Drops interfaces and addresses until the record is within its limits.
void limit_interfaces(std::vector<plan::Interface>& interfaces)
{
    // Interfaces that have been set up take priority over the rest.
    const auto is_set_up = [](const plan::Interface& interface) {
        return is_eligible(interface, false) && (is_configured(interface) || interface.device);
    };
    const std::size_t set_up =
        std::min<std::size_t>(std::ranges::count_if(interfaces, is_set_up), plan::NodeRecord::max_interfaces);
    std::size_t room_for_unconfigured = std::min(plan::NodeRecord::max_interfaces - set_up, max_unconfigured);

    std::vector<plan::Interface> kept;
    for (plan::Interface& interface : interfaces) {
        const bool unconfigured = !is_set_up(interface);
        if (kept.size() == plan::NodeRecord::max_interfaces ||
            (unconfigured && room_for_unconfigured == 0 && !interface.match.named)) {
            continue;
        }
        room_for_unconfigured -= unconfigured && room_for_unconfigured > 0 ? 1 : 0;
        const bool one_will_do = unconfigured || interface.medium == plan::Medium::loopback;
        interface.addresses.resize(
            std::min(interface.addresses.size(), one_will_do ? 1 : plan::NodeRecord::max_addresses));
        kept.push_back(std::move(interface));
    }
    interfaces = std::move(kept);
}

} // namespace

plan::NodeRecord make_record(const plan::Inventory& inventory, std::span<const plan::ProviderEntry> entries,
                             const plan::Policy& policy, std::span<const plan::TaskBinding> tasks)
{
    plan::NodeRecord record;
    record.name = inventory.name;
    record.interfaces = inventory.interfaces;
    add_unsurveyed_nics(record.interfaces, entries);
    apply_policy(record.interfaces, policy);
    limit_interfaces(record.interfaces);
    add_stacks(record, entries);
    apply_policy(record, policy);

    if (policy.explain != plan::Explain::off) {
        record.tasks.assign(tasks.begin(), tasks.end());
        record.gpus = inventory.gpus;
    } else { // only the explanation needs the locality: agents assign NICs themselves
        for (plan::Interface& interface : record.interfaces) {
            interface.nearby_cpus.clear();
            interface.gpu_distances.clear();
        }
    }
    if (!policy.errors.empty()) {
        record.error = policy.errors.front();
    }
    return record;
}

void apply_policy(plan::NodeRecord& record, const plan::Policy& policy)
{
    apply_policy(record.interfaces, policy);
    for (plan::ProviderStack& stack : record.stacks) {
        stack.match = plan::match_policy(stack.provider, policy.providers, policy.deny);
    }
}

void apply_policy(std::vector<plan::Interface>& interfaces, const plan::Policy& policy)
{
    for (plan::Interface& interface : interfaces) {
        interface.match = plan::match_policy(interface, policy.interfaces, policy.deny);
    }
}

} // namespace moor::planner
