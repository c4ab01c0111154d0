#include "link/ofi/endpoint.hpp"

#include "link/ofi/library.hpp"
#include "link/ofi/rxm_close_workaround.hpp"
#include "os/descriptor.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

namespace moor::link::ofi {
namespace {

// Enough polls to drain ofi_rxm's queues at their deepest, at 32 completions for each poll.
constexpr std::size_t polls_for_shared_queue = 128;
constexpr std::size_t polls_for_peer = 8;

// FI_NAME_MAX is no bound: ucx needs this much.
constexpr std::size_t max_address_size = 1024;

// FI_OPT_CUDA_API_PERMITTED, which the headers have only from libfabric 1.18 on.
constexpr int option_cuda_api_permitted = 10;

} // namespace

Endpoint::Endpoint(std::shared_ptr<Domain> domain, std::size_t peers)
    : domain_(std::move(domain)), gpu_path_(domain_->gpu_path())
{
    os::reserve_standard_streams();
    fi_av_attr table = {};
    table.type = info().domain_attr->av_type == FI_AV_UNSPEC ? FI_AV_TABLE : info().domain_attr->av_type;
    table.count = peers;
    fi_cq_attr queue = {};
    queue.format = FI_CQ_FORMAT_DATA;
    queue.wait_obj = FI_WAIT_NONE;

    domain_->open(address_vector_, "fi_av_open",
                  [&](auto out) { return fi_av_open(domain_->get(), &table, out, nullptr); });
    domain_->open(queue_, "fi_cq_open",
                  [&](auto out) { return fi_cq_open(domain_->get(), &queue, out, nullptr); });
    domain_->open(endpoint_, "fi_endpoint",
                  [&](auto out) { return fi_endpoint(domain_->get(), &domain_->info(), out, nullptr); });
    check(fi_ep_bind(get(), &address_vector_->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    wait_object_.emplace(*domain_, get());
    if (gpu_path_ == plan::GpuPath::direct && !forbid_cuda_calls()) {
        gpu_path_ = plan::GpuPath::no_cuda;
    }

    // Providers take the least room of a shared receive buffer only before fi_enable from libfabric 2.0 on.
    // In some earlier releases, efa crashes unless it comes afterwards.
    const bool sets_options_first = library().version() >= FI_VERSION(2, 0);
    has_multi_receive_ = sets_options_first && enable_multi_receive();
    check(fi_enable(get()), "fi_enable");
    has_multi_receive_ = sets_options_first ? has_multi_receive_ : enable_multi_receive();
    if (domain_->provider().quirks.needs_progress_thread) {
        rxd_progress_.emplace(queue_.get());
    }
}

// ofi_rxm sends a packet in parts if its buffers, whose size is its inject size, are smaller. It may then
// release a shared buffer that such a packet is still being written to.
bool Endpoint::enable_multi_receive()
{
    const plan::Provider& provider = domain_->provider();
    std::size_t least = provider.packet_size;
    return provider.multi_receive && (info().caps & FI_MULTI_RECV) != 0 &&
           (!provider.has_rxm_pools || info().tx_attr->inject_size >= least) &&
           fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least) == 0;
}

// A provider's copy would wait for the program's default stream. The option also fails where libfabric was
// built without CUDA or finds no GPU, which FI_HMEM does not show.
bool Endpoint::forbid_cuda_calls()
{
    const bool is_permitted = false;
    return fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, option_cuda_api_permitted, &is_permitted,
                     sizeof is_permitted) == 0;
}

void Endpoint::close()
{
    if (!endpoint_) {
        return;
    }
    rxd_progress_.reset();
    domain_->registry().close_bound_regions();
    std::optional<RxmCloseGuard> close_guard;
    if (domain_->provider().quirks.unsafe_close) {
        close_guard.emplace(info().domain_attr->name);

        // The provider may hold completions that it has already taken from the NIC. They must be processed
        // while their connections exist, and the provider does not report when there are no more.
        for (std::size_t poll = 0; poll < polls_for_shared_queue + polls_for_peer * inserted_; poll++) {
            fi_cq_read(queue(), nullptr, 0);
        }
    }
    if (fi_close(&endpoint_.release()->fid) == -FI_EBUSY) {
        domain_->note_stuck_endpoint();
    }
}

plan::FabricAddress Endpoint::address() const
{
    plan::FabricAddress address(max_address_size);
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

} // namespace moor::link::ofi
