// The network link over a libfabric endpoint: packets in preposted buffers, bulk data as tagged transfers.
#pragma once

#include "link/link.hpp"
#include "link/ofi/endpoint.hpp"
#include "os/mapping.hpp"
#include "util/free_list.hpp"

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

namespace moor::link::ofi {

// Callbacks that give a peer's address on first use, and its name for an error message.
struct AddressBook {
    std::function<plan::FabricAddress(PeerId)> address_of;
    std::function<std::string(PeerId)> describe;
};

// The packet size for this provider. A link uses less if the provider cannot send that much at once.
Bytes preferred_packet(std::string_view provider);

// If the sender cannot register a bulk buffer, it copies the data through packet buffers, as many tagged
// messages. So a bulk receive is posted again until its buffer is full.
class FabricLink final : public Link {
public:
    FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book);
    ~FabricLink() override;

    plan::FabricAddress address() const { return endpoint_.address(); }

    Bytes max_packet() const override { return packet_size_; }
    Bytes max_bulk() const override { return max_bulk_; }
    std::byte* reserve() override;
    bool send(PeerId to, Bytes size) override;
    Bytes max_copied() const override;
    bool is_low_on_buffers() const override { return free_sends_.size() <= low_watermark_; }
    bool send_gathered(PeerId to, Bytes size, Packet body, void* owner) override;
    bool send_probe(PeerId to, Bytes size) override;
    bool receive_bulk(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner) override;
    bool send_bulk(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner) override;
    RmaSupport rma_support() const override { return endpoint_.rma_support(); }
    std::optional<RemoteAddress> export_memory(const void* name, std::span<std::byte> memory) override;
    void revoke_memory(const void* name) override;
    bool post_rma(PeerId peer, const RmaOp& rma, void* owner) override;
    bool poll(Listener& listener) override;

private:
    enum class Type {
        send_packet,
        send_gathered,
        send_probe,
        receive_packet,
        send_bulk,
        receive_bulk,
        rma,
        copied_rma
    };

    struct Operation {
        fi_context2 context = {}; // first, because completions give its address
        Type type = Type::send_packet;
        PeerId peer = {};
        std::byte* buffer = nullptr;

        // For a bulk transfer, or the body of a gathered packet.
        BulkTag tag = {};
        Bytes size = 0;
        Bytes moved = 0;
        void* owner = nullptr;
        std::optional<Registration> registration; // none if the data is copied

        std::span<std::byte> destination = {}; // of a copied RMA read
        Operation* next = nullptr;             // in free_bulk_
    };

    struct ExportedRegion {
        Registration registration;
        Bytes size;
    };

    fi_addr_t handle_of(PeerId peer);
    bool accepted(ssize_t result, const char* call, PeerId peer) const;
    bool post_send(Type type, PeerId to, Bytes size);
    void post_receives();
    void complete(Operation& operation, Bytes size, Listener& listener);
    void read_error();

    // fabric_bulk.cpp
    std::optional<Registration> try_register(std::span<const std::byte> memory, std::uint64_t access);
    Operation& new_bulk(Operation operation);
    void begin_bulk(Operation operation);
    bool post_bulk(Operation& operation);
    bool send_by_copy(Operation& operation);
    bool post_waiting_bulk(Listener& listener);
    void release_bulk(Operation& operation);
    void complete_bulk(Operation& operation, Listener& listener);

    // fabric_rma.cpp
    bool post_copied_rma(PeerId peer, const RmaOp& rma, void* owner);
    bool post_rma_message(Operation& operation, const RmaOp& rma, void* descriptor);
    void complete_copied_rma(Operation& operation, Listener& listener);

    AddressBook book_;
    Endpoint endpoint_;
    Bytes packet_size_;
    Bytes inject_size_;
    Bytes max_always_injected_; // longer packets are injected only when buffers are low
    std::size_t low_watermark_ = 0;
    os::Mapping buffers_;
    Registration registration_;
    std::deque<Operation> operations_;
    std::vector<Operation*> free_sends_;
    std::vector<Operation*> free_receives_;
    FreeList<Operation> free_bulk_;
    std::vector<Operation*> waiting_bulk_; // accepted, but not yet posted to the provider
    std::size_t bulk_receives_left_ = 0;
    Bytes max_bulk_ = 0;

    // Any poll may accept a connection, whose socket must not take the number of a closed standard stream.
    // Programs that close those do so just after MPI_Init, so only the first polls guard against it.
    int early_polls_left_ = 1024;

    Bytes pinnable_ = INT64_MAX; // how much more of the program's memory may be registered
    std::unordered_map<const void*, ExportedRegion> exports_;
    std::unordered_map<PeerId, fi_addr_t> handles_;
    std::unordered_map<PeerId, plan::FaultCode> failed_probes_; // cleared by a probe that succeeds
};

} // namespace moor::link::ofi
