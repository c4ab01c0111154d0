#include "link/ofi/receive_rings.hpp"

#include <cstring>
#include <utility>

namespace moor::link::ofi {
namespace {

// Rings leave this much memory to be pinned for the program's buffers.
constexpr Bytes pinnable_reserve = 8 * MiB;

// A notice must not overtake its write. Nor may a write whose notice was refused overtake the next.
bool keeps_order(const fi_info& info)
{
    const std::uint64_t order = info.tx_attr->msg_order;
    return (order & FI_ORDER_SAW) != 0 && (order & (FI_ORDER_WAW | FI_ORDER_RMA_WAW)) != 0;
}

} // namespace

ReceiveRings::ReceiveRings(Endpoint& endpoint, Bytes packet_size)
    : endpoint_(endpoint),
      is_supported_(endpoint.domain().provider().bounces_messages && keeps_order(endpoint.info()) &&
                    endpoint.domain().rma_support() != RmaSupport::none &&
                    endpoint.info().domain_attr->cq_data_size >= sizeof(std::uint32_t) &&
                    packet_size <= ReceiveRing::max_packet)
{
}

// On a shared receive queue, the verbs provider (1.17 to 2.6) reports a write with data as a message, and
// ofi_rxm then delivers whatever its receive buffer last held.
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
    return ReceiveRing{ring.registration.remote, count_++, endpoint_.domain().pools().shares_receives};
}

[[gnu::noinline]] bool ReceiveRings::try_notice(Packet message, Listener& listener) const
{
    Notice notice = {};
    std::memcpy(&notice, message.data(), sizeof notice);
    const auto place = static_cast<std::uint32_t>(notice.place);
    if (number_of(place) >= count_ || notice.key != rings_[number_of(place)].registration.remote.key) {
        return false;
    }
    on_written(place, listener);
    return true;
}

} // namespace moor::link::ofi
