#include "link/ofi/peer_handles.hpp"

#include "os/descriptor.hpp"
#include "plan/plan.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace moor::link::ofi {

fi_addr_t PeerHandles::insert(PeerId peer)
{
    os::reserve_standard_streams(); // the provider is about to connect
    const fi_addr_t handle = endpoint_.insert(address_of(peer));
    const auto index = static_cast<std::size_t>(peer);
    handles_.resize(std::max(handles_.size(), index + 1), FI_ADDR_NOTAVAIL);
    return handles_[index] = handle;
}

plan::FabricAddress PeerHandles::address_of(PeerId peer) const
{
    const auto found = new_addresses_.find(peer);
    return found != new_addresses_.end() ? found->second : book_.address_of(peer);
}

// The old address stays in the address vector, since packets to it may still be in flight.
void PeerHandles::set_address(PeerId peer, plan::FabricAddress address)
{
    if (endpoint_.info().addr_format == FI_SOCKADDR_IN6) {
        sockaddr_in6 own = {};
        std::memcpy(&own, endpoint_.address().data(), sizeof own);
        address = plan::with_ipv6_scope(std::move(address), own.sin6_scope_id);
    }
    const auto index = static_cast<std::size_t>(peer);
    if (index < handles_.size() && handles_[index] != FI_ADDR_NOTAVAIL && address != address_of(peer)) {
        handles_[index] = FI_ADDR_NOTAVAIL;
    }
    new_addresses_[peer] = std::move(address);
    forget_failure(peer);
}

void PeerHandles::fail_to_post(int error, const char* call, PeerId peer) const
{
    const Domain& domain = endpoint_.domain();
    throw TransferFault(fmt::format("cannot send to {}: {} failed for {}: {}", book_.describe(peer), call,
                                    domain.description(),
                                    domain.explain({plan::FaultSource::fabric, error}).text()),
                        peer, call, {plan::FaultSource::fabric, error});
}

void PeerHandles::fail_transfer(Operation* operation, plan::FaultCode code, Listener& listener)
{
    std::optional<PeerId> peer;
    std::string other_end = "with another rank";
    if (operation != nullptr) {
        peer = operation->peer;
        other_end = (operation->is_incoming() ? "from " : "to ") + book_.describe(*peer);
        note_failure(*peer, code);
        code = failures_.at(*peer);
        operation->on_failed(listener);
    }
    const Domain& domain = endpoint_.domain();
    throw TransferFault(fmt::format("a transfer {} failed for {}: {}", other_end, domain.description(),
                                    domain.explain(code).text()),
                        peer, nullptr, code);
}

} // namespace moor::link::ofi
