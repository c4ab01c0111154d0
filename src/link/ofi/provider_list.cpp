#include "link/ofi/provider_list.hpp"

#include "link/ofi/hints.hpp"

namespace moor::link::ofi {

std::vector<plan::ProviderEntry> list_providers()
{
    std::vector<plan::ProviderEntry> entries;
    const Info list = query_providers();
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
        const char* domain = info->domain_attr->name;
        plan::ProviderEntry entry = {
            info->fabric_attr->prov_name, domain != nullptr ? domain : "", {}, (info->caps & FI_RMA) != 0};
        const auto format = info->addr_format;
        if (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6) {
            const auto* bytes = static_cast<const std::byte*>(info->src_addr);
            entry.address = IpAddress::from_socket({bytes, bytes != nullptr ? info->src_addrlen : 0});
        }
        entries.push_back(std::move(entry));
    }
    return entries;
}

} // namespace moor::link::ofi
