#include "plan/node_record.hpp"

#include "util/error.hpp"

namespace moor::plan {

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
    const auto too_many_addresses = [](const Interface& one) { return one.addresses.size() > max_addresses; };
    if (interfaces.size() > max_interfaces || std::ranges::any_of(interfaces, too_many_addresses)) {
        fail("the record of {} has more than {} interfaces, or {} addresses on one", name, max_interfaces,
             max_addresses);
    }
    for (const ProviderStack& provider_stack : stacks) {
        for (const InterfaceDomain& entry : provider_stack.domains) {
            if (entry.interface >= interfaces.size()) {
                fail("the record of {} offers {} on an interface that it lacks", name,
                     provider_stack.provider);
            }
        }
    }
}

} // namespace moor::plan
