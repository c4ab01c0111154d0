// Rings in a FabricLink's memory, into which peers write their packets by RDMA; see ReceiveRing.
//
// ofi_rxm on verbs copies every message into a buffer of its own at each end, and adds a header of 64 bytes.
// It passes an RMA write straight to the NIC. The write's 4 bytes of completion data say where the packet is.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "link/ofi/operation.hpp"
#include "os/mapping.hpp"

#include <array>
#include <optional>

namespace moor::link::ofi {

class ReceiveRings {
public:
    ReceiveRings(Endpoint& endpoint, Bytes packet_size);

    bool is_supported() const { return is_supported_; }
    std::optional<ReceiveRing> open();

    static std::uint32_t encode(std::uint32_t number, std::uint32_t slot, std::size_t size)
    {
        return (number * ReceiveRing::slots + slot) << size_bits | static_cast<std::uint32_t>(size);
    }

    // For a completion with FI_REMOTE_WRITE. Its data comes from the network.
    void on_written(const Completion& completion, Listener& listener) const
    {
        const auto place = static_cast<std::uint32_t>(completion.data);
        const std::uint32_t number = (place >> size_bits) / ReceiveRing::slots;
        const std::uint32_t slot = (place >> size_bits) % ReceiveRing::slots;
        const std::uint32_t size = place % (1U << size_bits);
        if (number < count_ && size <= ReceiveRing::max_packet) [[likely]] {
            listener.on_packet(Packet(rings_[number].memory.data() + slot * ReceiveRing::slot_size, size));
        }
    }

private:
    static constexpr int size_bits = 15;
    static constexpr std::uint32_t max_rings = 16;
    static_assert(ReceiveRing::max_packet < 1 << size_bits);

    struct Ring {
        os::Mapping memory;
        Registration registration;
    };

    Endpoint& endpoint_;
    bool is_supported_;
    std::uint32_t count_ = 0;
    std::array<Ring, max_rings> rings_;
};

} // namespace moor::link::ofi
