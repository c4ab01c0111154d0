#include "link/ofi/domain.hpp"

#include "link/ofi/hints.hpp"
#include "link/ofi/library.hpp"
#include "link/ofi/provider_variables.hpp"
#include "os/descriptor.hpp"

#include <algorithm>

namespace moor::link::ofi {
namespace {

// Smaller transfers would be no faster than packets.
constexpr Bytes min_transfer = 128 * KiB;

std::string describe_rail(const plan::Rail& rail)
{
    const bool names_device = !rail.domain.empty() && rail.domain != rail.interface;
    return fmt::format("provider {} on {}{}", rail.provider, rail.interface,
                       names_device ? " (" + rail.domain + ")" : "");
}

} // namespace

Domain::Domain(const plan::Rail& rail)
    : provider_(plan::provider_of(rail.provider)), description_(describe_rail(rail))
{
    os::reserve_standard_streams();
    library(); // first, because loading it clears the proposed variables
    propose_rail_variables(provider_, rail);
    check(find_info(rail, provider_, info_), "fi_getinfo");
    if (provider_.quirks.unsafe_rendezvous) {
        disable_rxm_rendezvous();
    }
    open(fabric_, "fi_fabric", [&](auto out) { return library().fabric(info_->fabric_attr, out, nullptr); });
    open_domain(rail);
    pools_ = needs_registration() ? library().pools : plan::fit_rxm_pools({}, 1);
    registry_.emplace(*this, pools_.headroom);
}

// Only the domain gets FI_HMEM, which registration needs. On an endpoint its one effect is that ofi_rxm
// passes its buffer pools to cudaHostRegister as they grow. That would make a context on the first GPU in any
// rank that has none yet, and would fail host traffic whenever CUDA refuses.
void Domain::open_domain(const plan::Rail& rail)
{
    const auto try_with = [&](fi_info& info) {
        fid_domain* opened = nullptr;
        const int result = fi_domain(fabric_.get(), &info, &opened, nullptr);
        domain_.reset(result == 0 ? opened : nullptr);
        return result;
    };
    if (rail.gpu_direct && !provider_.reads_gpu_memory) {
        gpu_path_ = plan::GpuPath::unsuited;
    } else if (rail.gpu_direct) {
        const Info with_gpu = find_gpu_info(rail, provider_, *info_);
        const bool is_granted = with_gpu && try_with(*with_gpu) == 0;
        gpu_path_ = is_granted ? plan::GpuPath::direct : plan::GpuPath::not_offered;
    }
    if (!domain_) {
        check(try_with(*info_), "fi_domain");
    }
}

RmaSupport Domain::rma_support() const
{
    return (info_->caps & FI_RMA) != 0 ? provider_.rma : RmaSupport::none;
}

std::size_t Domain::max_message() const
{
    return provider_.quirks.single_packet_messages ? info_->tx_attr->inject_size
                                                   : info_->ep_attr->max_msg_size;
}

// A rank that both sends and receives should be able to register one transfer in each direction.
Bytes Domain::max_transfer() const
{
    return std::min<std::size_t>({preferred_bulk, info_->ep_attr->max_msg_size,
                                  std::size_t(std::max(pools_.headroom / 2, min_transfer))});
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
