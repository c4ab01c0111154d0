// The network link over a libfabric endpoint: packets in preposted buffers, bulk data as tagged transfers.
#pragma once

#include "link/link.hpp"
#include "link/ofi/endpoint.hpp"
#include "os/mapping.hpp"

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

namespace moor::link::ofi {

// What the link asks about a peer, on first use and in an error.
struct AddressBook {
    std::function<plan::FabricAddress(PeerId)> address_of;
    std::function<std::string(PeerId)> describe;
};

// The longest packet that a link on this provider takes, if the provider can send that much at once.
Bytes preferred_packet(std::string_view provider);

// Bulk data that the sender cannot register is copied through the packets' buffers, as many tagged messages.
// So a bulk receive is posted again until it is full.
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
    bool is_low_on_buffers() const override { return idle_sends_.size() <= few_sends_; }
    bool send_gathered(PeerId to, Bytes size, Packet body, void* owner) override;
    bool send_probe(PeerId to, Bytes size) override;
    bool receive_bulk(PeerId from, BulkTag cookie, std::span<std::byte> memory, void* owner) override;
    bool send_bulk(PeerId to, BulkTag cookie, std::span<const std::byte> memory, void* owner) override;
    RmaSupport rma_support() const override { return endpoint_.rma_support(); }
    std::optional<RemoteAddress> export_memory(const void* name, std::span<std::byte> memory) override;
    void revoke_memory(const void* name) override;
    bool post_rma(PeerId peer, const RmaOp& access, void* owner) override;
    bool poll(Listener& listener) override;

private:
    enum class Role {
        send_packet,
        send_gathered,
        send_probe,
        receive_packet,
        send_bulk,
        receive_bulk,
        access,
        copied_access
    };

    struct Operation {
        fi_context2 context = {}; // first, because completions give its address
        Role role = Role::send_packet;
        PeerId peer = {};
        std::byte* buffer = nullptr;

        // For a bulk transfer, or the body of a gathered packet.
        BulkTag cookie = {};
        Bytes size = 0;
        Bytes moved = 0;
        void* owner = nullptr;
        std::optional<Registration> registration; // none if it is copied

        std::span<std::byte> destination = {}; // of a read that is copied
    };

    struct Exposure {
        Registration registration;
        Bytes size;
    };

    fi_addr_t handle_of(PeerId peer);
    bool accepted(ssize_t result, const char* call, PeerId peer) const;
    bool post_send(Role role, PeerId to, Bytes size);
    void post_receives();
    void complete(Operation& operation, Bytes size, Listener& listener);
    void read_error();

    // fabric_bulk.cpp
    std::optional<Registration> try_to_enrol(std::span<const std::byte> memory, std::uint64_t access);
    Operation& new_bulk(Operation operation);
    void begin_bulk(Operation operation);
    bool post_bulk(Operation& operation);
    bool copy_through(Operation& operation);
    bool post_waiting_bulk(Listener& listener);
    void retire_bulk(Operation& operation);
    void complete_bulk(Operation& operation, Listener& listener);

    // fabric_access.cpp
    bool access_by_copy(PeerId peer, const RmaOp& access, void* owner);
    bool post_access(Operation& operation, const RmaOp& access, void* descriptor);
    void complete_copied_access(Operation& operation, Listener& listener);

    AddressBook book_;
    Endpoint endpoint_;
    Bytes packet_size_;
    Bytes inject_size_;
    Bytes always_injected_; // longer packets are only while few send buffers are idle
    std::size_t few_sends_ = 0;
    os::Mapping buffers_;
    Registration registration_;
    std::deque<Operation> operations_;
    std::vector<Operation*> idle_sends_;
    std::vector<Operation*> idle_receives_;
    std::vector<Operation*> idle_bulk_;
    std::vector<Operation*> waiting_bulk_; // accepted, and not yet the provider's
    std::size_t bulk_receives_left_ = 0;
    Bytes max_bulk_ = 0;

    // Any poll may accept a connection, and programs that close their streams do so just after MPI_Init.
    int early_polls_left_ = 1024;

    Bytes lockable_ = INT64_MAX; // how much more of the program's memory may be registered
    std::unordered_map<const void*, Exposure> exposures_;
    std::unordered_map<PeerId, fi_addr_t> handles_;
    std::unordered_map<PeerId, plan::FaultCode> failed_probes_; // since the last that succeeded
};

} // namespace moor::link::ofi
