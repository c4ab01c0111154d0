// The network link over a libfabric endpoint. It joins the parts for packets, bulk transfers and RMA, and
// reads their completions.
#pragma once

#include "link/link.hpp"
#include "link/ofi/atomics.hpp"
#include "link/ofi/bulk_reads.hpp"
#include "link/ofi/endpoint.hpp"
#include "link/ofi/packets.hpp"
#include "link/ofi/peer_handles.hpp"
#include "link/ofi/receive_buffers.hpp"
#include "link/ofi/receive_rings.hpp"
#include "link/ofi/rma_transfers.hpp"
#include "link/ofi/tagged_transfers.hpp"
#include "link/ofi/tcp_connections.hpp"

#include <array>

namespace moor::link::ofi {

class FabricLink final : public Link {
public:
    FabricLink(std::shared_ptr<Domain> domain, std::size_t peers, AddressBook book);
    FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book)
        : FabricLink(std::make_shared<Domain>(rail), peers, std::move(book))
    {
    }
    ~FabricLink() override;

    bool poll(Listener& listener) override;
    std::optional<int> arm() override { return endpoint_.arm(); }

    Bytes max_packet() const override { return packets_.max_packet(); }
    int max_burst() const override { return packets_.max_burst(); }
    Bytes max_copied() const override { return packets_.max_copied(); }
    std::byte* reserve() override { return packets_.reserve(); }
    bool send(PeerId to, Bytes size) override { return packets_.send(to, size); }
    bool send_probe(PeerId to, Bytes size) override { return packets_.send_probe(to, size); }
    Bytes send_memory_size() const override { return packets_.send_memory_size(); }
    void attach(std::span<const std::byte> memory) override { packets_.attach(memory); }
    SendStatus send_in_place(PeerId to, Packet packet, void* context) override
    {
        return packets_.send_in_place(to, packet, context);
    }
    bool send_gathered(PeerId to, Packet head, Packet body, void* context) override
    {
        return packets_.send_gathered(to, head, body, context);
    }

    bool has_rings() const override { return rings_.is_supported(); }
    std::optional<ReceiveRing> open_ring() override { return rings_.open(); }
    SendStatus write_in_place(PeerId to, Packet packet, void* context, const ReceiveRing& ring,
                              std::uint32_t slot) override
    {
        return packets_.write_in_place(to, packet, context, ring, slot);
    }

    Bytes max_bulk() const override { return endpoint_.domain().max_transfer(); }
    bool receive_bulk(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner) override
    {
        return bulk_.receive(from, tag, memory, owner);
    }
    void send_bulk(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner) override
    {
        bulk_.send(to, tag, memory, owner);
    }
    bool takes_unexpected_bulk() const override { return bulk_.takes_unexpected(); }
    std::optional<Exposure> expose(std::span<const std::byte> memory, OptionalGpu gpu) override
    {
        return reads_.expose(memory, gpu);
    }
    void revoke(const Exposure& exposure) override { reads_.revoke(exposure); }
    PostResult read_bulk(PeerId from, RemoteAddress source, std::span<std::byte> memory, OptionalGpu gpu,
                         void* owner) override
    {
        return reads_.read(from, source, memory, gpu, owner);
    }
    bool reaches_device_memory() const override { return endpoint_.takes_gpu_memory(); }
    plan::GpuPath gpu_path() const { return endpoint_.gpu_path(); }

    RmaSupport rma_support() const override { return endpoint_.domain().rma_support(); }
    std::optional<RemoteAddress> export_memory(const void* name, std::span<std::byte> memory) override
    {
        return rma_.export_memory(name, memory);
    }
    void revoke_memory(const void* name) override { rma_.revoke_memory(name); }
    bool post_rma(PeerId peer, const RmaOp& rma, void* owner) override { return rma_.post(peer, rma, owner); }
    bool has_atomic(AtomicKind kind) const override { return atomics_.supports(kind); }
    bool post_atomic(PeerId peer, const AtomicOp& atomic, void* owner) override
    {
        return atomics_.post(peer, atomic, owner);
    }

    Address address() const override { return endpoint_.address(); }
    void set_address(PeerId peer, const Address& address) override { peers_.set_address(peer, address); }
    void cancel_bulk(PeerId peer, Listener& listener) override { bulk_.cancel(peer, listener); }
    bool has_tcp_connections() const override { return tcp_.has_value(); }
    ConnectionId connection_id(PeerId peer) override
    {
        return tcp_ ? tcp_->id_of(peers_.address_of(peer)) : 0;
    }
    std::optional<os::TcpCounts> connection_counts(PeerId peer, ConnectionId peers_id) override
    {
        return tcp_ ? tcp_->counts(peers_.address_of(peer), peers_id) : std::nullopt;
    }
    void reset_connection(PeerId peer, ConnectionId peers_id) override
    {
        tcp_->reset(peers_.address_of(peer), peers_id);
    }

private:
    bool read_completions(Listener& listener);
    bool handle_failed_read(ssize_t result, Listener& listener);

    Endpoint endpoint_;
    PeerHandles peers_;
    Packets packets_;
    ReceiveRings rings_;
    ReceiveBuffers receives_;
    TaggedTransfers bulk_;
    BulkReads reads_;
    RmaTransfers rma_;
    Atomics atomics_{endpoint_, peers_};
    std::optional<TcpConnections> tcp_;

    // What has been read from the queue. A listener may leave some for the next poll.
    std::array<Completion, 16> completions_ = {};
    const Completion* next_ = nullptr;
    const Completion* end_ = nullptr;

    // Any poll may accept a connection, whose socket must not take the number of a closed standard stream.
    // Programs that close those do so just after MPI_Init, so only the first polls guard against it.
    int early_polls_left_ = 1024;
};

} // namespace moor::link::ofi
