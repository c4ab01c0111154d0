#include "link/ofi/provider_list.hpp"

#include "link/ofi/endpoint.hpp"

namespace moor::link::ofi {

std::vector<plan::ProviderEntry> list_providers()
{
    std::vector<plan::ProviderEntry> offers;
    const Info list = query_providers();
    for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
        const char* domain = entry->domain_attr->name;
        plan::ProviderEntry offer = {
            entry->fabric_attr->prov_name, domain != nullptr ? domain : "", {}, (entry->caps & FI_RMA) != 0};
        const auto format = entry->addr_format;
        if (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6) {
            const auto* bytes = static_cast<const std::byte*>(entry->src_addr);
            offer.address = IpAddress::from_socket({bytes, bytes != nullptr ? entry->src_addrlen : 0});
        }
        offers.push_back(std::move(offer));
    }
    return offers;
}

} // namespace moor::link::ofi
