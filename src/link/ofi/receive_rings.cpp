#include "link/ofi/receive_rings.hpp"

#include "util/parse_values.hpp"

#include <cstdlib>
#include <utility>

namespace moor::link::ofi {
namespace {

// Rings leave this much memory to be pinned for the program's buffers.
constexpr Bytes pinnable_reserve = 8 * MiB;

// On a shared receive queue, the verbs provider (1.17 to 2.6) reports a write with data as a message, and
// ofi_rxm then delivers whatever its receive buffer last held. The user may have set the variable too.
bool has_shared_receive_queue()
{
    const char* value = std::getenv("FI_OFI_RXM_USE_SRX");
    return value != nullptr && parse_flag(value) != false;
}

} // namespace

ReceiveRings::ReceiveRings(Endpoint& endpoint, Bytes packet_size)
    : endpoint_(endpoint),
      is_supported_(endpoint.domain().provider().bounces_messages && !has_shared_receive_queue() &&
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
