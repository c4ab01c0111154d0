#include "link/ofi/peer_handles.hpp"

#include "os/descriptor.hpp"

#include <algorithm>

namespace moor::link::ofi {

fi_addr_t PeerHandles::insert(PeerId peer)
{
    os::reserve_standard_streams(); // the provider is about to connect
    const fi_addr_t handle = endpoint_.insert(book_.address_of(peer));
    const auto index = static_cast<std::size_t>(peer);
    handles_.resize(std::max(handles_.size(), index + 1), FI_ADDR_NOTAVAIL);
    return handles_[index] = handle;
}

void PeerHandles::fail_to_post(int error, const char* call, PeerId peer) const
{
    const Domain& domain = endpoint_.domain();
    throw TransferFault(fmt::format("cannot send to {}: {} failed for {}: {}", book_.describe(peer), call,
                                    domain.description(),
                                    domain.explain({plan::FaultSource::fabric, error}).text()),
                        peer, call, {plan::FaultSource::fabric, error});
}

void PeerHandles::fail_transfer(const Operation* operation, plan::FaultCode code)
{
    std::optional<PeerId> peer;
    std::string other_end = "with another rank";
    if (operation != nullptr) {
        peer = operation->peer;
        other_end = (operation->is_incoming() ? "from " : "to ") + book_.describe(*peer);
        note_failure(*peer, code);
        code = failures_.at(*peer);
    }
    const Domain& domain = endpoint_.domain();
    throw TransferFault(fmt::format("a transfer {} failed for {}: {}", other_end, domain.description(),
                                    domain.explain(code).text()),
                        peer, nullptr, code);
}

} // namespace moor::link::ofi
