#include "link/ofi/endpoint.hpp"

#include "link/ofi/library.hpp"
#include "link/ofi/rxm_close_workaround.hpp"
#include "os/descriptor.hpp"

#include <netinet/in.h>
#include <rdma/fi_cm.h>

#include <cstring>
#include <random>

namespace moor::link::ofi {
namespace {

// Enough polls to drain ofi_rxm's queues at their deepest, at 32 completions for each poll.
constexpr std::size_t polls_for_shared_queue = 128;
constexpr std::size_t polls_for_peer = 8;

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

Endpoint::Endpoint(const plan::Rail& rail, std::size_t peers)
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

    const auto open = [this]<class Object>(Owned<Object>& owner, const char* call, auto create) {
        Object* object = nullptr;
        check(create(&object), call);
        owner.reset(object);
    };
    fi_av_attr table = {};
    table.type = info_->domain_attr->av_type == FI_AV_UNSPEC ? FI_AV_TABLE : info_->domain_attr->av_type;
    table.count = peers;
    fi_cq_attr queue = {};
    queue.format = FI_CQ_FORMAT_MSG;
    queue.wait_obj = FI_WAIT_NONE;

    open(fabric_, "fi_fabric", [&](auto out) { return library().fabric(info_->fabric_attr, out, nullptr); });
    open(domain_, "fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
    open(address_vector_, "fi_av_open",
         [&](auto out) { return fi_av_open(domain_.get(), &table, out, nullptr); });
    open(queue_, "fi_cq_open", [&](auto out) { return fi_cq_open(domain_.get(), &queue, out, nullptr); });
    open(endpoint_, "fi_endpoint",
         [&](auto out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
    check(fi_ep_bind(get(), &address_vector_->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_enable(get()), "fi_enable");
    if (is_rxd(*info_)) {
        rxd_progress_.emplace(queue_.get());
    }
}

void Endpoint::close()
{
    rxd_progress_.reset();
    std::optional<RxmCloseGuard> close_guard;
    if (endpoint_ && is_verbs_rxm(*info_)) {
        close_guard.emplace(info_->domain_attr->name);

        // The provider may hold completions that it has already taken from the NIC. They must be processed
        // while their connections exist, and the provider does not report when there are no more.
        for (std::size_t poll = 0; poll < polls_for_shared_queue + polls_for_peer * inserted_; poll++) {
            fi_cq_read(queue(), nullptr, 0);
        }
    }
    endpoint_.reset();
}

plan::FabricAddress Endpoint::address() const
{
    plan::FabricAddress address(4 * FI_NAME_MAX);
    std::size_t size = address.size();
    check(fi_getname(&endpoint_->fid, address.data(), &size), "fi_getname");
    address.resize(size);
    return address;
}

fi_addr_t Endpoint::insert(const plan::FabricAddress& peer)
{
    fi_addr_t handle = FI_ADDR_NOTAVAIL;
    const int inserted = fi_av_insert(address_vector_.get(), peer.data(), 1, &handle, 0, nullptr);
    check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "fi_av_insert");
    inserted_++;
    return handle;
}

Registration Endpoint::register_memory(std::span<const std::byte> memory, std::uint64_t access)
{
    return needs_registration() ? register_region(memory, access, next_key_++) : Registration();
}

// RMA operations do not carry the job token. So the key is random, if the provider lets us choose it.
Registration Endpoint::export_memory(std::span<std::byte> memory)
{
    const std::size_t key_bits = 8 * std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
    std::random_device source;
    const std::uint64_t key = std::uniform_int_distribution<std::uint64_t>()(source) >> (64 - key_bits);
    return register_region(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, key);
}

Registration Endpoint::register_region(std::span<const std::byte> memory, std::uint64_t access,
                                       std::uint64_t key)
{
    fid_mr* region = nullptr;
    check(fi_mr_reg(domain_.get(), memory.data(), memory.size(), access, 0, key, 0, &region, nullptr),
          "fi_mr_reg");
    Registration registration = {Owned<fid_mr>(region), nullptr};
    if ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
        check(fi_mr_bind(region, &endpoint_->fid, 0), "fi_mr_bind");
        check(fi_mr_enable(region), "fi_mr_enable");
    }
    registration.descriptor = fi_mr_desc(region);
    return registration;
}

void Endpoint::check(long result, const char* call) const
{
    if (result < 0) {
        const int code = static_cast<int>(-result);
        throw FabricError(fmt::format("{} failed for {}: {}", call, description_,
                                      explain({plan::FaultSource::fabric, code}).text()),
                          call, code);
    }
}

plan::Finding Endpoint::explain(plan::FaultCode code) const
{
    if (code == plan::FaultCode{plan::FaultSource::fabric, FI_ENOMEM} && library().lock_limit) {
        return plan::lack_of_locked_memory("the rank", *library().lock_limit, library().peers);
    }
    return plan::describe_fault(code);
}

plan::FaultCode Endpoint::code_of(const fi_cq_err_entry& error) const
{
    return plan::code_of_completion(info_->fabric_attr->prov_name, error.err, error.prov_errno);
}

} // namespace moor::link::ofi
