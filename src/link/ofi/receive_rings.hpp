// Rings in a FabricLink's memory, into which peers write their packets by RDMA; see ReceiveRing.
//
// ofi_rxm on verbs copies every message into a buffer of its own at each end, and adds a header of 64 bytes.
// It passes an RMA write straight to the NIC. A *place* of 4 bytes says where the packet is. It comes as the
// write's completion data, or else in a Notice, which is a message that is ordered after the write.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "os/mapping.hpp"

#include <array>
#include <optional>

namespace moor::link::ofi {

class ReceiveRings {
public:
    // Shorter than any packet of a channel or a prober.
    struct Notice {
        std::uint64_t key; // shows that the sender may write to the ring
        std::uint64_t place;
    };

    ReceiveRings(Endpoint& endpoint, Bytes packet_size);

    bool is_supported() const { return is_supported_; }
    std::optional<ReceiveRing> open();

    static std::uint32_t encode(std::uint32_t number, std::uint32_t slot, std::size_t size)
    {
        return (number * ReceiveRing::slots + slot) << size_bits | static_cast<std::uint32_t>(size);
    }

    // The place comes from the network.
    void on_written(std::uint32_t place, Listener& listener) const
    {
        const std::uint32_t number = number_of(place);
        const std::uint32_t slot = (place >> size_bits) % ReceiveRing::slots;
        const std::uint32_t size = place % (1U << size_bits);
        if (number < count_ && size <= ReceiveRing::max_packet) [[likely]] {
            listener.on_packet(Packet(rings_[number].memory.data() + slot * ReceiveRing::slot_size, size));
        }
    }

    // For every message that arrives, which is a packet unless it is a notice.
    void on_message(Packet message, Listener& listener) const
    {
        if (message.size() != sizeof(Notice) || !try_notice(message, listener)) [[likely]] {
            listener.on_packet(message);
        }
    }

private:
    static constexpr int size_bits = 15;
    static constexpr std::uint16_t max_rings = 32; // a stencil in three dimensions has 26 neighbours
    static_assert(ReceiveRing::max_packet < 1 << size_bits);

    struct Ring {
        os::Mapping memory;
        Registration registration;
    };

    static std::uint32_t number_of(std::uint32_t place) { return (place >> size_bits) / ReceiveRing::slots; }
    bool try_notice(Packet message, Listener& listener) const;

    Endpoint& endpoint_;
    bool is_supported_;
    std::uint16_t count_ = 0;
    std::array<Ring, max_rings> rings_;
};

} // namespace moor::link::ofi
