#include "planner/domains.hpp"

#include "plan/provider_fit.hpp"
#include "util/strings.hpp"

#include <utility>

namespace moor::planner {
namespace {

using InterfaceIndices = std::vector<std::uint8_t>;

template <class Predicate>
InterfaceIndices interfaces_that(const std::vector<plan::Interface>& interfaces, Predicate holds)
{
    InterfaceIndices found;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        if (holds(interfaces[index])) {
            found.push_back(static_cast<std::uint8_t>(index));
        }
    }
    return found;
}

// A domain such as "autoselect_one:mlx5_0;mlx5_1" or "hfi1_0;hfi1_1" leaves the choice to the provider.
bool lists_devices(std::string_view domain)
{
    return domain.find(';') != std::string_view::npos;
}

bool is_named_by(const plan::ProviderEntry& entry, const plan::Interface& interface)
{
    if (lists_devices(entry.domain)) {
        return std::ranges::any_of(split(entry.domain, ":;"), [&](const std::string& name) {
            return name == interface.name || (interface.device && name == interface.device->name);
        });
    }
    return interface.device && plan::is_domain_of(entry.domain, interface.device->name);
}

// The NIC that fi_info.nic describes. Few providers fill it in, but it is the best evidence.
bool is_described_by(const plan::ProviderEntry& entry, const plan::Interface& interface)
{
    return interface.device &&
           (entry.device == interface.device->name ||
            (!entry.pci_address.empty() && entry.pci_address == interface.device->pci_address));
}

// For a provider whose domains are not named after devices. "ib1" is unit 1, whatever netdev has that name.
InterfaceIndices own_nics_of(const plan::ProviderEntry& entry, const plan::Provider& row,
                             const std::vector<plan::Interface>& interfaces)
{
    const auto is_own = [&](const plan::Interface& interface) {
        return interface.device && plan::is_in_family(*interface.device, row.nics);
    };
    const InterfaceIndices units = interfaces_that(interfaces, [&](const plan::Interface& interface) {
        return row.domain_naming == plan::DomainNaming::unit && is_own(interface) &&
               (is_named_by(entry, interface) ||
                (entry.domain.starts_with("ib") &&
                 interface.device->name.ends_with("_" + entry.domain.substr(2))));
    });
    return units.empty() ? interfaces_that(interfaces, is_own) : units;
}

InterfaceIndices interfaces_of(const plan::ProviderEntry& entry,
                               const std::vector<plan::Interface>& interfaces)
{
    const plan::Provider row = plan::provider_of(entry.provider);
    const auto that = [&](auto holds) { return interfaces_that(interfaces, holds); };
    const auto is_netdev = [&](const plan::Interface& one) {
        return !one.name.empty() && one.name == entry.domain;
    };
    InterfaceIndices found;
    if (entry.address) {
        found = that(is_netdev);
        return !found.empty() ? found : that([&](const plan::Interface& one) {
            return std::ranges::any_of(one.addresses, [&](const IpAddress& address) {
                return address.size == entry.address.size && address.bytes == entry.address.bytes;
            });
        });
    }

    // Each kind of evidence is tried only if the better kinds found nothing.
    found = that([&](const plan::Interface& one) { return is_described_by(entry, one); });
    if (found.empty() && row.domain_naming != plan::DomainNaming::device) {
        found = own_nics_of(entry, row, interfaces);
    }
    if (found.empty()) {
        found = that(is_netdev);
    }
    if (found.empty()) {
        found = that([&](const plan::Interface& one) { return is_named_by(entry, one); });
    }
    if (found.empty() && row.domain_naming == plan::DomainNaming::shared) { // it can run over TCP too
        found = that([](const plan::Interface& one) { return !one.addresses.empty(); });
    }
    return found;
}

// The first domain that reaches an interface keeps it. So a NIC has its "-xrc" domain only if libfabric was
// told to list that first.
void add_domain(plan::ProviderStack& stack, const plan::ProviderEntry& entry,
                const std::vector<plan::Interface>& interfaces)
{
    for (const std::uint8_t interface : interfaces_of(entry, interfaces)) {
        const auto known = std::ranges::find(stack.domains, interface, &plan::InterfaceDomain::interface);
        if (known == stack.domains.end()) {
            stack.domains.push_back({interface, entry.domain});
        } else if (lists_devices(known->domain) && !lists_devices(entry.domain)) {
            known->domain = entry.domain;
        }
    }
}

// verbs asks the kernel which device serves an address, so its domains also cover the netdevs that sysfs does
// not tie to a device.
void take_devices_from_domains(plan::NodeRecord& record)
{
    for (const plan::ProviderStack& stack : record.stacks) {
        if (plan::provider_of(stack.provider).addressing != plan::Addressing::ip_or_gid) {
            continue;
        }
        for (const plan::InterfaceDomain& reached : stack.domains) {
            plan::Interface& interface = record.interfaces[reached.interface];
            const auto port = std::ranges::find_if(record.interfaces, [&](const plan::Interface& other) {
                return other.device && plan::is_domain_of(reached.domain, other.device->name);
            });
            if (!interface.device && port != record.interfaces.end()) {
                interface.inherit_port(*port);
            }
        }
    }
}

void take_limits(std::vector<plan::Interface>& interfaces, const plan::ProviderEntry& entry)
{
    for (plan::Interface& interface : interfaces) {
        if (entry.limits && interface.device && plan::is_domain_of(entry.domain, interface.device->name)) {
            interface.device->limits = entry.limits;
        }
    }
}

} // namespace

void add_unsurveyed_nics(std::vector<plan::Interface>& interfaces,
                         std::span<const plan::ProviderEntry> entries)
{
    for (const plan::ProviderEntry& entry : entries) {
        if (!entry.address && plan::fit_of(entry.provider, {}) == plan::Fit::rdma &&
            plan::addressed_by_ip(entry.provider) != true && !lists_devices(entry.domain) &&
            interfaces_of(entry, interfaces).empty()) {
            plan::Device device;
            device.name = entry.domain;
            interfaces.push_back({.name = "", .device = device});
        }
    }
}

void add_stacks(plan::NodeRecord& record, std::span<const plan::ProviderEntry> entries)
{
    for (const plan::ProviderEntry& entry : entries) {
        if (!plan::crosses_nodes(entry.provider)) {
            continue;
        }
        auto stack = std::ranges::find(record.stacks, entry.provider, &plan::ProviderStack::provider);
        if (stack == record.stacks.end()) {
            const bool opaque = !plan::addressed_by_ip(entry.provider).value_or(bool(entry.address));
            stack = record.stacks.insert(stack, {entry.provider, opaque});
        }
        stack->rma |= entry.rma;
        add_domain(*stack, entry, record.interfaces);
        take_limits(record.interfaces, entry);
    }
    take_devices_from_domains(record);
}

void rematch_domains(plan::NodeRecord& record)
{
    for (plan::ProviderStack& stack : record.stacks) {
        const plan::Provider row = plan::provider_of(stack.provider);
        const auto is_own = [&](const plan::Interface& one) {
            return one.device && plan::is_in_family(*one.device, row.nics);
        };
        if (row.domain_naming == plan::DomainNaming::device ||
            std::ranges::none_of(record.interfaces, is_own) ||
            std::ranges::any_of(stack.domains, [&](const plan::InterfaceDomain& reached) {
                return is_own(record.interfaces[reached.interface]);
            })) {
            continue;
        }
        std::vector<plan::InterfaceDomain> stored = std::exchange(stack.domains, {});
        if (stored.empty() && row.domain_naming == plan::DomainNaming::shared) {
            stored.push_back({0, stack.provider}); // its one domain has its own name
        }
        for (const plan::InterfaceDomain& reached : stored) {
            add_domain(stack, {stack.provider, reached.domain}, record.interfaces);
        }
    }
    take_devices_from_domains(record);
}

} // namespace moor::planner
