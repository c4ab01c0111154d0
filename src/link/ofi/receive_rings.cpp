#include "link/ofi/receive_rings.hpp"

#include <utility>

namespace moor::link::ofi {
namespace {

// Rings leave this much memory to be pinned for the program's buffers.
constexpr Bytes pinnable_reserve = 8 * MiB;

} // namespace

ReceiveRings::ReceiveRings(Endpoint& endpoint, Bytes packet_size)
    : endpoint_(endpoint),
      is_supported_(endpoint.domain().provider().bounces_messages &&
                    endpoint.domain().rma_support() != RmaSupport::none &&
                    endpoint.info().domain_attr->cq_data_size >= sizeof(std::uint32_t) &&
                    packet_size <= ReceiveRing::max_packet)
{
}

std::optional<ReceiveRing> ReceiveRings::open()
{
    if (!is_supported_ || count_ == max_rings ||
        endpoint_.domain().pinnable() < pinnable_reserve + ReceiveRing::size) {
        return std::nullopt;
    }
    os::Mapping memory = os::Mapping::anonymous(ReceiveRing::size);
    auto registration = endpoint_.try_register({memory.data(), std::size_t(memory.size())}, FI_REMOTE_WRITE);
    if (!registration) {
        return std::nullopt;
    }
    Ring& ring = rings_[count_] = {std::move(memory), std::move(*registration)};
    return ReceiveRing{ring.registration.remote, count_++};
}

} // namespace moor::link::ofi
