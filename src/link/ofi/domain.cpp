#include "link/ofi/domain.hpp"

#include "link/ofi/library.hpp"
#include "os/descriptor.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <random>

namespace moor::link::ofi {
namespace {

// Smaller transfers would be no faster than packets.
constexpr Bytes min_transfer = 128 * KiB;

constexpr std::uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;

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

Info hints_for(const plan::Rail& rail)
{
    Info hints = common_hints();
    hints->fabric_attr->prov_name = copy_for_hints(rail.provider.data(), rail.provider.size());
    if (rail.provider.ends_with("ofi_rxd")) {
        hints->domain_attr->threading = FI_THREAD_SAFE; // for RxdProgress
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

// Asked for "net", libfabric also returns "net;ofi_rxm", and may put it first.
Info find_exact_provider(const fi_info* infos, const std::string& provider)
{
    for (const fi_info* info = infos; info != nullptr; info = info->next) {
        if (strcasecmp(info->fabric_attr->prov_name, provider.c_str()) == 0) {
            return Info(library().dupinfo(info));
        }
    }
    return nullptr;
}

// Over TCP and UDP, ofi_rxm and ofi_rxd report success for data that is lost. They cannot confirm an RMA
// write, so they count as having no RMA.
RmaSupport rma_support_of(const std::string& provider)
{
    for (const char* name : {"verbs;ofi_rxm", "efa", "cxi", "opx", "psm3"}) {
        if (provider == name) {
            return RmaSupport::hardware;
        }
    }
    return provider == "net" || provider == "tcp" ? RmaSupport::software : RmaSupport::none;
}

std::string describe_rail(const plan::Rail& rail)
{
    const bool names_device = !rail.domain.empty() && rail.domain != rail.interface;
    return fmt::format("provider {} on {}{}", rail.provider, rail.interface,
                       names_device ? " (" + rail.domain + ")" : "");
}

} // namespace

bool is_rxd(const fi_info& info)
{
    return std::string_view(info.fabric_attr->prov_name).ends_with("ofi_rxd");
}

std::size_t max_safe_message(const fi_info& info)
{
    return is_rxd(info) ? info.tx_attr->inject_size : info.ep_attr->max_msg_size;
}

bool is_verbs_rxm(const fi_info& info)
{
    return std::string_view(info.fabric_attr->prov_name) == "verbs;ofi_rxm";
}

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

Domain::Domain(const plan::Rail& rail)
    : description_(describe_rail(rail)), rma_support_(rma_support_of(rail.provider))
{
    os::reserve_standard_streams();
    const auto query = [&](std::uint64_t capabilities) {
        const Info hints = hints_for(rail);
        hints->caps |= capabilities;
        fi_info* infos = nullptr;
        const int result = library().getinfo(api_version, nullptr, nullptr, 0, hints.get(), &infos);
        info_ = find_exact_provider(Info(infos).get(), rail.provider);
        return result == 0 && !info_ ? -FI_ENODATA : result;
    };
    if (rma_support_ == RmaSupport::none || query(FI_RMA) != 0) {
        rma_support_ = RmaSupport::none;
        check(query(0), "fi_getinfo");
    }

    if (rail.provider == "tcp;ofi_rxm" || rail.provider == "net;ofi_rxm") {
        disable_rxm_rendezvous();
    }

    open(fabric_, "fi_fabric", [&](auto out) { return library().fabric(info_->fabric_attr, out, nullptr); });
    open(domain_, "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
    pools_ = needs_registration() ? library().pools : plan::fit_rxm_pools({}, 1);
    pinnable_ = pools_.headroom;
}

// A rank that both sends and receives should be able to register one transfer in each direction.
Bytes Domain::max_transfer() const
{
    return std::min<std::size_t>({preferred_bulk, info_->ep_attr->max_msg_size,
                                  std::size_t(std::max(pools_.headroom / 2, min_transfer))});
}

// RMA operations do not carry the job token. So the key is random, if the provider lets us choose it.
std::uint64_t Domain::random_key() const
{
    const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>()(source) >> (64 - key_bits);
}

Registration Domain::register_memory(fid_ep* endpoint, std::span<const std::byte> memory,
                                     std::uint64_t access)
{
    Registration registration;
    const bool is_exported = (access & remote_access) != 0;
    if (!is_exported && !needs_registration()) {
        return registration;
    }
    const std::uint64_t key = is_exported ? random_key() : next_key_++;
    open(registration.region, "fi_mr_reg", [&](auto out) {
        return fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, out, nullptr);
    });
    fid_mr* region = registration.region.get();
    if ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
        check(fi_mr_bind(region, &endpoint->fid, 0), "fi_mr_bind");
        check(fi_mr_enable(region), "fi_mr_enable");
    }
    registration.descriptor = fi_mr_desc(region);
    if (is_exported) {
        const bool is_virtual = (info_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
        registration.remote = {fi_mr_key(region),
                               is_virtual ? reinterpret_cast<std::uintptr_t>(memory.data()) : 0};
        check(registration.remote.key == FI_KEY_NOTAVAIL ? -FI_ENOKEY : 0, "fi_mr_key");
    }
    return registration;
}

std::optional<Registration> Domain::try_register(fid_ep* endpoint, std::span<const std::byte> memory,
                                                 std::uint64_t access)
{
    const Bytes size = std::ssize(memory);
    if (size > pinnable_) {
        return std::nullopt;
    }
    try {
        Registration registration = register_memory(endpoint, memory, access);
        pinnable_ -= size;
        registration.charge = {&pinnable_, Refund{size}};
        return registration;
    } catch (const FabricError&) {
        return std::nullopt;
    }
}

void Domain::check(long result, const char* call) const
{
    if (result < 0) {
        const int code = static_cast<int>(-result);
        throw FabricError(fmt::format("{} failed for {}: {}", call, description_,
                                      explain({plan::FaultSource::fabric, code}).text()),
                          call, code);
    }
}

plan::Finding Domain::explain(plan::FaultCode code) const
{
    if (code == plan::FaultCode{plan::FaultSource::fabric, FI_ENOMEM} && library().lock_limit) {
        return plan::lack_of_locked_memory("the rank", *library().lock_limit, library().peers);
    }
    return plan::describe_fault(code);
}

plan::FaultCode Domain::code_of(const fi_cq_err_entry& error) const
{
    return plan::code_of_completion(info_->fabric_attr->prov_name, error.err, error.prov_errno);
}

} // namespace moor::link::ofi
