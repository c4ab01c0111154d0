#include "link/ofi/provider_list.hpp"

#include "link/ofi/hints.hpp"
#include "link/ofi/nic_limits.hpp"
#include "plan/providers.hpp"

#include <fmt/core.h>

namespace moor::link::ofi {
namespace {

void describe_nic(plan::ProviderEntry& entry, const fid_nic& nic)
{
    if (nic.device_attr != nullptr && nic.device_attr->name != nullptr) {
        entry.device = nic.device_attr->name;
    }
    if (nic.bus_attr != nullptr && nic.bus_attr->bus_type == FI_BUS_PCI) {
        const fi_pci_attr& pci = nic.bus_attr->attr.pci;
        entry.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id,
                                        pci.function_id);
    }
}

} // namespace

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
        if (info->nic != nullptr) {
            describe_nic(entry, *info->nic);
        }
        if (plan::provider_of(entry.provider).queue_pair_per_peer) {
            entry.limits = limits_of_domain(entry.domain);
        }
        entries.push_back(std::move(entry));
    }
    return entries;
}

} // namespace moor::link::ofi
