#include "link/ofi/hints.hpp"

#include "link/ofi/library.hpp"

#include <netinet/in.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace moor::link::ofi {
namespace {

// Where the kernel's sockaddr_ib has sib_scope_id, in which libfabric puts the number of the NIC's port.
constexpr std::size_t ib_port_offset = 40;

// fi_freeinfo frees what the hints point to.
template <class T>
T* copy_for_hints(const T* bytes, std::size_t size)
{
    void* copy = std::calloc(size + 1, 1);
    if (copy == nullptr) {
        throw std::bad_alloc();
    }
    return static_cast<T*>(std::memcpy(copy, bytes, size));
}

Info common_hints()
{
    Info hints(library().dupinfo(nullptr));
    if (!hints) {
        throw std::bad_alloc();
    }
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->tx_attr->msg_order = FI_ORDER_SAS; // for the parts of a bulk transfer
    hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
    return hints;
}

sockaddr_storage as_socket_address(const plan::FabricAddress& address)
{
    sockaddr_storage storage = {};
    if (!address.empty() && address.size() <= sizeof storage) {
        std::memcpy(&storage, address.data(), address.size());
    }
    return storage;
}

Info hints_for(const plan::Rail& rail, const plan::Provider& provider)
{
    Info hints = common_hints();
    hints->fabric_attr->prov_name = copy_for_hints(rail.provider.data(), rail.provider.size());
    if (!provider.offer_mr_local) {
        hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
    }
    if (provider.quirks.opens_shm) {
        hints->caps |= FI_REMOTE_COMM; // it still reaches local peers, through the NIC
    }
    if (provider.quirks.needs_progress_thread) {
        hints->domain_attr->threading = FI_THREAD_SAFE;
    }
    if (!rail.domain.empty()) {
        hints->domain_attr->name = copy_for_hints(rail.domain.data(), rail.domain.size());
    }
    if (!rail.address.empty()) {
        const bool is_ipv6 = as_socket_address(rail.address).ss_family == AF_INET6;
        hints->addr_format = is_ipv6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
        hints->src_addr = copy_for_hints(rail.address.data(), rail.address.size());
        hints->src_addrlen = rail.address.size();
    }
    return hints;
}

// The sets of optional capabilities to ask for, best first. The last is empty.
std::vector<std::uint64_t> capabilities_to_try(const plan::Provider& provider)
{
    const bool wants_rma = provider.rma != plan::RmaSupport::none || provider.bulk == plan::BulkMethod::read;
    const std::uint64_t rma = wants_rma ? FI_RMA : 0;
    const std::uint64_t atomics = wants_rma && provider.nic_atomics ? FI_ATOMIC : 0;
    const std::uint64_t multi_receive = provider.multi_receive ? FI_MULTI_RECV : 0;

    std::vector<std::uint64_t> sets;
    for (const std::uint64_t set :
         {rma | atomics | multi_receive, rma | multi_receive, rma, multi_receive, std::uint64_t{0}}) {
        if (std::ranges::find(sets, set) == sets.end()) {
            sets.push_back(set);
        }
    }
    return sets;
}

// verbs lists an entry for each IP address of a NIC, and for each GID and partition of each of its ports.
bool has_gid_of(const fi_info& info, std::string_view device)
{
    std::uint64_t port = 0;
    if (info.addr_format != FI_SOCKADDR_IB || info.src_addrlen < ib_port_offset + sizeof port) {
        return false;
    }
    std::memcpy(&port, static_cast<const std::byte*>(info.src_addr) + ib_port_offset, sizeof port);
    return device.empty() || device.ends_with(fmt::format(":{}", port));
}

// Hints are not enough. Asked for "net", libfabric also returns "net;ofi_rxm", and some providers list all
// their domains whichever is asked for.
bool is_entry_of(const fi_info& info, const plan::Rail& rail, const plan::Provider& provider)
{
    if (strcasecmp(info.fabric_attr->prov_name, rail.provider.c_str()) != 0) {
        return false;
    }
    if (!rail.address.empty()) {
        return true; // the address selects the NIC
    }
    if (!rail.domain.empty() &&
        (info.domain_attr->name == nullptr || info.domain_attr->name != rail.domain)) {
        return false;
    }
    return provider.addressing != plan::Addressing::ip_or_gid || has_gid_of(info, rail.device);
}

// Returns 0, or libfabric's negative error.
int find_with(const plan::Rail& rail, const plan::Provider& provider, std::uint64_t capabilities, Info& found)
{
    const std::uint32_t version =
        std::min<std::uint32_t>(FI_VERSION(1, provider.api_minor), library().version());
    const Info hints = hints_for(rail, provider);
    hints->caps |= capabilities;
    hints->domain_attr->mr_mode |= (capabilities & FI_HMEM) != 0 ? FI_MR_HMEM : 0;
    fi_info* first = nullptr;
    const int result = library().getinfo(version, nullptr, nullptr, 0, hints.get(), &first);
    const Info list(first);
    for (const fi_info* info = first; info != nullptr; info = info->next) {
        if (is_entry_of(*info, rail, provider)) {
            found.reset(library().dupinfo(info));
            return found ? 0 : -FI_ENOMEM;
        }
    }
    return result != 0 ? result : -FI_ENODATA;
}

} // namespace

void FreeInfo::operator()(fi_info* info) const
{
    library().freeinfo(info);
}

Info query_providers()
{
    fi_info* infos = nullptr;
    library().getinfo(api_version, nullptr, nullptr, 0, common_hints().get(), &infos);
    return Info(infos);
}

int find_info(const plan::Rail& rail, const plan::Provider& provider, Info& found)
{
    int result = 0;
    for (const std::uint64_t capabilities : capabilities_to_try(provider)) {
        result = find_with(rail, provider, capabilities, found);
        if (result == 0) {
            break;
        }
    }
    return result;
}

Info find_gpu_info(const plan::Rail& rail, const plan::Provider& provider, const fi_info& plain)
{
    constexpr std::uint64_t needed = FI_RMA | FI_HMEM;
    Info found;
    if ((plain.caps & FI_RMA) == 0 ||
        find_with(rail, provider, needed | (plain.caps & (FI_ATOMIC | FI_MULTI_RECV)), found) != 0) {
        return {};
    }
    const bool is_alike = (found->domain_attr->mr_mode & ~FI_MR_HMEM) == plain.domain_attr->mr_mode &&
                          std::strcmp(found->domain_attr->name, plain.domain_attr->name) == 0;
    return is_alike && (found->caps & needed) == needed ? std::move(found) : Info();
}

} // namespace moor::link::ofi
