#include "planner/make_record.hpp"

#include "planner/score.hpp"

namespace moor::planner {
namespace {

constexpr std::size_t most_bare = 40;

// Providers decorate the device's name: "mlx5_0-dgram", "rdmap0s6-rdm".
bool is_domain_of(std::string_view domain, const plan::Device& device)
{
    const std::size_t length = device.name.size();
    return domain.starts_with(device.name) && (domain.size() == length || domain[length] == '-');
}

std::vector<std::uint8_t> interfaces_behind(const plan::ProviderEntry& offer,
                                            const std::vector<plan::Interface>& interfaces)
{
    std::vector<std::uint8_t> by_address;
    std::vector<std::uint8_t> by_device;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        const plan::Interface& interface = interfaces[index];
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

void keep_what_matters(std::vector<plan::Interface>& interfaces)
{
    // Those that someone has set up have the first claim on the room.
    const auto is_set_up = [](const plan::Interface& interface) {
        return is_eligible(interface, false) && (is_configured(interface) || interface.device);
    };
    const std::size_t set_up =
        std::min<std::size_t>(std::ranges::count_if(interfaces, is_set_up), plan::NodeRecord::max_interfaces);
    std::size_t room_for_bare = std::min(plan::NodeRecord::max_interfaces - set_up, most_bare);

    std::vector<plan::Interface> kept;
    for (plan::Interface& interface : interfaces) {
        const bool bare = !is_set_up(interface);
        if (kept.size() == plan::NodeRecord::max_interfaces ||
            (bare && room_for_bare == 0 && !interface.match.named)) {
            continue;
        }
        room_for_bare -= bare && room_for_bare > 0 ? 1 : 0;
        const bool one_will_do = bare || interface.medium == plan::Medium::loopback;
        interface.addresses.resize(
            std::min(interface.addresses.size(), one_will_do ? 1 : plan::NodeRecord::max_addresses));
        kept.push_back(std::move(interface));
    }
    interfaces = std::move(kept);
}

// A container may be given a card without its entries in sysfs.
void add_unsurveyed_cards(std::vector<plan::Interface>& interfaces,
                          std::span<const plan::ProviderEntry> offers)
{
    for (const plan::ProviderEntry& offer : offers) {
        if (!offer.address && plan::fit_of(offer.provider, {}) == plan::Fit::rdma &&
            plan::addressed_by_ip(offer.provider) != true && interfaces_behind(offer, interfaces).empty()) {
            plan::Device device;
            device.name = offer.domain;
            interfaces.push_back({.name = "", .device = device});
        }
    }
}

void add_offer(plan::NodeRecord& record, const plan::ProviderEntry& offer)
{
    auto stack = std::ranges::find(record.stacks, offer.provider, &plan::ProviderStack::provider);
    if (stack == record.stacks.end()) {
        const bool opaque = !plan::addressed_by_ip(offer.provider).value_or(bool(offer.address));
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

plan::NodeRecord make_record(const plan::Inventory& inventory, std::span<const plan::ProviderEntry> offers,
                             const plan::Policy& policy, std::span<const plan::TaskBinding> tasks)
{
    plan::NodeRecord record;
    record.name = inventory.name;
    record.interfaces = inventory.interfaces;
    add_unsurveyed_cards(record.interfaces, offers);
    apply_policy(record.interfaces, policy);
    keep_what_matters(record.interfaces);
    for (const plan::ProviderEntry& offer : offers) {
        if (plan::crosses_nodes(offer.provider)) {
            add_offer(record, offer);
        }
    }
    apply_policy(record, policy);

    if (policy.explain != plan::Explain::off) {
        record.tasks.assign(tasks.begin(), tasks.end());
    } else {
        for (plan::Interface& interface : record.interfaces) {
            interface.nearby_cpus.clear(); // agents seat their own tasks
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
