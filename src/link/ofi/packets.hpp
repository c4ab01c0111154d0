// The sending of a FabricLink's packets: from the channel's memory, or from a few buffers of the link's own.
#pragma once

#include "link/ofi/operation.hpp"
#include "link/ofi/operation_pool.hpp"
#include "link/ofi/peer_handles.hpp"
#include "os/mapping.hpp"

#include <vector>

namespace moor::link::ofi {

// Link describes the calls that have no comment here.
class Packets {
public:
    Packets(Endpoint& endpoint, PeerHandles& peers);

    Bytes max_packet() const { return packet_size_; }
    Bytes max_copied() const;
    int max_burst() const;

    std::byte* reserve() { return free_buffers_.back()->memory; }
    bool send(PeerId to, Bytes size);
    bool send_probe(PeerId to, Bytes size);

    Bytes send_memory_size() const;
    void attach(std::span<const std::byte> memory);

    SendStatus send_in_place(PeerId to, Packet packet, void* context)
    {
        return should_inject(packet, context) ? inject(to, packet) : post_in_place(to, packet, context);
    }

    SendStatus write_in_place(PeerId to, Packet packet, void* context, const ReceiveRing& ring,
                              std::uint32_t slot);
    bool send_gathered(PeerId to, Packet head, Packet body, void* context);

    // The link's own buffers, which count against the packets' share of locked memory.
    std::size_t buffer_count() const { return buffers_.size(); }

    // Lends a buffer of max_packet() bytes to another part of the link, unless few are free. It is registered
    // for sends, with `descriptor()`.
    std::byte* borrow();
    void give_back(std::byte* buffer);
    void* descriptor() const { return registration_.descriptor; }

private:
    struct Buffer final : Operation {
        Buffer(Packets& all, std::byte* start) : packets(all), memory(start) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        bool recover(plan::FaultCode code) override;

        Packets& packets;
        std::byte* memory;
        bool is_probe = false;
    };

    struct InPlace final : Operation {
        explicit InPlace(Packets& all) : packets(all) {}
        void on_complete(const Completion& completion, Listener& listener) override;

        Packets& packets;
        void* owner = nullptr;
        InPlace* next = nullptr;
    };

    bool should_inject(Packet packet, const void* context) const
    {
        const Bytes size = std::ssize(packet);
        return size <= max_always_injected_ || (context == nullptr && size <= inject_size_);
    }

    SendStatus inject(PeerId to, Packet packet)
    {
        const fi_addr_t handle = peers_.handle_of(to);
        return peers_.accepted(fi_inject(endpoint_.get(), packet.data(), packet.size(), handle), "fi_inject",
                               to)
                   ? SendStatus::copied
                   : SendStatus::refused;
    }

    SendStatus post_in_place(PeerId to, Packet packet, void* context);
    SendStatus write_with_notice(PeerId to, Packet packet, void* context, RemoteAddress target,
                                 std::uint32_t place);
    SendStatus post(PeerId to, void* context, const char* call, auto post_operation);
    bool post_buffer(PeerId to, Bytes size, bool is_probe);
    void release(Buffer& buffer);

    Endpoint& endpoint_;
    PeerHandles& peers_;
    Bytes packet_size_;
    Bytes inject_size_;
    Bytes max_always_injected_; // longer packets are injected only to spare memory
    Registration attached_;
    OperationPool<InPlace> in_place_;

    os::Mapping memory_;
    Registration registration_;
    std::vector<Buffer> buffers_;       // in the order of their memory
    std::vector<Buffer*> free_buffers_; // never empty, so that a packet can always be injected
};

} // namespace moor::link::ofi
