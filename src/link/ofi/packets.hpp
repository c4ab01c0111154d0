// A FabricLink's packets: untagged messages, between buffers that are registered once.
#pragma once

#include "link/ofi/operation.hpp"
#include "link/ofi/peer_table.hpp"
#include "os/mapping.hpp"

#include <vector>

namespace moor::link::ofi {

// Link describes the calls that have no comment here.
class Packets {
public:
    Packets(Endpoint& endpoint, PeerTable& peers);

    Bytes max_packet() const { return packet_size_; }
    Bytes max_copied() const;
    bool is_low_on_buffers() const { return free_sends_.size() <= low_watermark_; }
    std::byte* reserve() { return free_sends_.empty() ? nullptr : free_sends_.back()->buffer; }
    bool send(PeerId to, Bytes size);
    bool send_gathered(PeerId to, Bytes size, Packet body, void* owner);
    bool send_probe(PeerId to, Bytes size);

    void post_receives();

    // How many entries of the provider's receive queue packets may take.
    std::size_t receive_share() const;

    // Lends a send buffer of max_packet() bytes to another part of the link, unless only `keep` are free. The
    // buffer is registered for sends and for RMA, with `descriptor()`.
    std::byte* borrow(std::size_t keep);
    void give_back(std::byte* buffer);
    void* descriptor() const { return registration_.descriptor; }

private:
    struct Send final : Operation {
        enum class Kind { plain, gathered, probe };

        Send(Packets& all, std::byte* memory) : packets(all), buffer(memory) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        bool recover(plan::FaultCode code) override;

        Packets& packets;
        std::byte* buffer;
        Kind kind = Kind::plain;
        Bytes body_size = 0; // of a gathered packet
        void* owner = nullptr;
    };

    struct Receive final : Operation {
        Receive(Packets& all, std::byte* memory) : packets(all), buffer(memory) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        bool recover(plan::FaultCode code) override;

        Packets& packets;
        std::byte* buffer;
    };

    bool post_send(Send::Kind kind, PeerId to, Bytes size);

    Endpoint& endpoint_;
    PeerTable& peers_;
    Bytes packet_size_;
    Bytes inject_size_;
    Bytes max_always_injected_; // longer packets are injected only when buffers are low
    std::size_t low_watermark_;
    os::Mapping buffers_;
    Registration registration_;
    std::vector<Send> sends_; // in the order of their buffers
    std::vector<Receive> receives_;
    std::vector<Send*> free_sends_;
    std::vector<Receive*> free_receives_;
};

} // namespace moor::link::ofi
