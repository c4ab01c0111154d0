#include "plan/node_record.hpp"

#include "planner/score.hpp"
#include "util/error.hpp"

namespace moor::plan {
namespace {

// Positions take one byte. A host of containers may have thousands of interfaces, nearly all of no use.
constexpr std::size_t most_interfaces = 250;
constexpr std::size_t most_addresses = 16;
constexpr std::size_t most_bare = 40;

// Providers decorate the device's name: "mlx5_0-dgram", "rdmap0s6-rdm".
bool is_domain_of(std::string_view domain, const Device& device)
{
    const std::size_t length = device.name.size();
    return domain.starts_with(device.name) && (domain.size() == length || domain[length] == '-');
}

std::vector<std::uint8_t> interfaces_behind(const ProviderEntry& offer,
                                            const std::vector<Interface>& interfaces)
{
    std::vector<std::uint8_t> by_address;
    std::vector<std::uint8_t> by_device;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        const Interface& interface = interfaces[index];
        if (!interface.name.empty() && interface.name == offer.domain) {
            return {static_cast<std::uint8_t>(index)};
        }
        if (std::ranges::any_of(interface.addresses, [&](const IpAddress& address) {
                return address.size == offer.address.size && address.bytes == offer.address.bytes;
            })) {
            by_address.push_back(index);
        }
        if (interface.device && is_domain_of(offer.domain, *interface.device)) {
            by_device.push_back(index);
        }
    }
    return offer.address ? by_address : by_device;
}

void keep_what_matters(std::vector<Interface>& interfaces)
{
    // Those that someone has set up have the first claim on the room.
    const auto is_set_up = [](const Interface& interface) {
        return planner::is_eligible(interface, false) &&
               (planner::is_configured(interface) || interface.device);
    };
    const std::size_t set_up =
        std::min<std::size_t>(std::ranges::count_if(interfaces, is_set_up), most_interfaces);
    std::size_t room_for_bare = std::min(most_interfaces - set_up, most_bare);

    std::vector<Interface> kept;
    for (Interface& interface : interfaces) {
        const bool bare = !is_set_up(interface);
        if (kept.size() == most_interfaces || (bare && room_for_bare == 0 && !interface.match.named)) {
            continue;
        }
        room_for_bare -= bare && room_for_bare > 0 ? 1 : 0;
        const bool one_will_do = bare || interface.medium == Medium::loopback;
        interface.addresses.resize(std::min(interface.addresses.size(), one_will_do ? 1 : most_addresses));
        kept.push_back(std::move(interface));
    }
    interfaces = std::move(kept);
}

// A container may be given a card without its entries in sysfs.
void add_unsurveyed_cards(std::vector<Interface>& interfaces, std::span<const ProviderEntry> offers)
{
    for (const ProviderEntry& offer : offers) {
        if (!offer.address && fit_of(offer.provider, {}) == Fit::rdma &&
            addressed_by_ip(offer.provider) != true && interfaces_behind(offer, interfaces).empty()) {
            Device device;
            device.name = offer.domain;
            interfaces.push_back({.name = "", .device = device});
        }
    }
}

void add_offer(NodeRecord& record, const ProviderEntry& offer)
{
    auto stack = std::ranges::find(record.stacks, offer.provider, &ProviderStack::provider);
    if (stack == record.stacks.end()) {
        const bool opaque = !addressed_by_ip(offer.provider).value_or(bool(offer.address));
        stack = record.stacks.insert(stack, {offer.provider, opaque});
    }
    stack->rma |= offer.rma;
    for (const std::uint8_t interface : interfaces_behind(offer, record.interfaces)) {
        if (stack->domain_on(interface) == nullptr) {
            stack->domains.push_back({interface, offer.domain});
        }
    }
}

} // namespace

const InterfaceDomain* ProviderStack::domain_on(std::uint8_t interface) const
{
    const auto found = std::ranges::find(domains, interface, &InterfaceDomain::interface);
    return found == domains.end() ? nullptr : &*found;
}

const ProviderStack* NodeRecord::stack(std::string_view provider) const
{
    const auto found = std::ranges::find(stacks, provider, &ProviderStack::provider);
    return found == stacks.end() ? nullptr : &*found;
}

void NodeRecord::check() const
{
    const auto too_many_addresses = [](const Interface& one) {
        return one.addresses.size() > most_addresses;
    };
    if (interfaces.size() > most_interfaces || std::ranges::any_of(interfaces, too_many_addresses)) {
        fail("the record of {} has more than {} interfaces, or {} addresses on one", name, most_interfaces,
             most_addresses);
    }
    for (const ProviderStack& offered : stacks) {
        for (const InterfaceDomain& access : offered.domains) {
            if (access.interface >= interfaces.size()) {
                fail("the record of {} offers {} on an interface that it lacks", name, offered.provider);
            }
        }
    }
}

NodeRecord make_record(const Inventory& inventory, std::span<const ProviderEntry> offers,
                       const Policy& policy, std::span<const planner::TaskBinding> tasks)
{
    NodeRecord record;
    record.name = inventory.name;
    record.interfaces = inventory.interfaces;
    add_unsurveyed_cards(record.interfaces, offers);
    planner::apply_policy(record.interfaces, policy);
    keep_what_matters(record.interfaces);
    for (const ProviderEntry& offer : offers) {
        if (crosses_nodes(offer.provider)) {
            add_offer(record, offer);
        }
    }
    apply_policy(record, policy);

    if (policy.explain != Explain::off) {
        record.tasks.assign(tasks.begin(), tasks.end());
    } else {
        for (Interface& interface : record.interfaces) {
            interface.nearby_cpus.clear(); // agents seat their own tasks
        }
    }
    if (!policy.errors.empty()) {
        record.error = policy.errors.front();
    }
    return record;
}

void apply_policy(NodeRecord& record, const Policy& policy)
{
    planner::apply_policy(record.interfaces, policy);
    for (ProviderStack& stack : record.stacks) {
        stack.match = match_policy(stack.provider, policy.providers, policy.deny);
    }
}

} // namespace moor::plan
