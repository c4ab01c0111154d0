#include "planner/make_record.hpp"

#include "planner/score.hpp"

namespace moor::planner {
namespace {

// A host of containers may have thousands of interfaces, nearly all of them useless to a job.
constexpr std::size_t max_unconfigured = 40;

// Providers add a suffix to the device's name: "mlx5_0-dgram", "rdmap0s6-rdm".
bool is_domain_of(std::string_view domain, const plan::Device& device)
{
    const std::size_t length = device.name.size();
    return domain.starts_with(device.name) && (domain.size() == length || domain[length] == '-');
}

// The indices of the interfaces that an fi_getinfo entry refers to: by netdev name, by address or by device.
std::vector<std::uint8_t> interfaces_of(const plan::ProviderEntry& entry,
                                        const std::vector<plan::Interface>& interfaces)
{
    std::vector<std::uint8_t> by_address;
    std::vector<std::uint8_t> by_device;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        const plan::Interface& interface = interfaces[index];
        if (!interface.name.empty() && interface.name == entry.domain) {
            return {static_cast<std::uint8_t>(index)};
        }
        if (std::ranges::any_of(interface.addresses, [&](const IpAddress& address) {
                return address.size == entry.address.size && address.bytes == entry.address.bytes;
            })) {
            by_address.push_back(index);
        }
        if (interface.device && is_domain_of(entry.domain, *interface.device)) {
            by_device.push_back(index);
        }
    }
    return entry.address ? by_address : by_device;
}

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

// A container may be given a NIC without its entries in sysfs, so that only libfabric lists it.
void add_unsurveyed_nics(std::vector<plan::Interface>& interfaces,
                         std::span<const plan::ProviderEntry> entries)
{
    for (const plan::ProviderEntry& entry : entries) {
        if (!entry.address && plan::fit_of(entry.provider, {}) == plan::Fit::rdma &&
            plan::addressed_by_ip(entry.provider) != true && interfaces_of(entry, interfaces).empty()) {
            plan::Device device;
            device.name = entry.domain;
            interfaces.push_back({.name = "", .device = device});
        }
    }
}

void add_entry(plan::NodeRecord& record, const plan::ProviderEntry& entry)
{
    auto stack = std::ranges::find(record.stacks, entry.provider, &plan::ProviderStack::provider);
    if (stack == record.stacks.end()) {
        const bool opaque = !plan::addressed_by_ip(entry.provider).value_or(bool(entry.address));
        stack = record.stacks.insert(stack, {entry.provider, opaque});
    }
    stack->rma |= entry.rma;
    for (const std::uint8_t interface : interfaces_of(entry, record.interfaces)) {
        if (stack->domain_on(interface) == nullptr) {
            stack->domains.push_back({interface, entry.domain});
        }
    }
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
    for (const plan::ProviderEntry& entry : entries) {
        if (plan::crosses_nodes(entry.provider)) {
            add_entry(record, entry);
        }
    }
    apply_policy(record, policy);

    if (policy.explain != plan::Explain::off) {
        record.tasks.assign(tasks.begin(), tasks.end());
    } else {
        for (plan::Interface& interface : record.interfaces) {
            interface.nearby_cpus.clear(); // only the explanation needs it: agents assign NICs themselves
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
