// The network link over a libfabric endpoint: packets in preposted buffers, bulk data as tagged transfers.
#pragma once

#include "base/mapping.hpp"
#include "link/link.hpp"
#include "link/ofi/endpoint.hpp"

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

class FabricLink final : public Link {
public:
    FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book);
    ~FabricLink() override;

    plan::FabricAddress address() const { return endpoint_.address(); }

    Bytes max_packet() const override { return packet_size_; }
    Bytes max_bulk() const override;
    std::byte* draft() override;
    bool send(PeerId to, Bytes size) override;
    bool receive_bulk(Cookie cookie, std::span<std::byte> memory, void* owner) override;
    bool send_bulk(PeerId to, Cookie cookie, std::span<const std::byte> memory, void* owner) override;
    bool poll(Listener& listener) override;

private:
    enum class Role { send_packet, receive_packet, send_bulk, receive_bulk };

    struct Operation {
        fi_context2 context = {}; // first, because completions give its address
        Role role = Role::send_packet;
        PeerId peer = {};
        std::byte* buffer = nullptr;
        Bytes size = 0;
        void* owner = nullptr;
        Registration registration;
    };

    fi_addr_t handle_of(PeerId peer);
    bool accepted(ssize_t result, const char* call, PeerId peer) const;
    Operation& prepare_bulk(Role role, Bytes size, Registration registration, void* owner);
    void retire_bulk(Operation& operation);
    void post_receives();
    void complete(Operation& operation, Bytes size, Listener& listener);
    void read_error();

    AddressBook book_;
    Endpoint endpoint_;
    Bytes packet_size_;
    Mapping buffers_;
    Registration registration_;
    std::deque<Operation> operations_;
    std::vector<Operation*> idle_sends_;
    std::vector<Operation*> idle_receives_;
    std::vector<Operation*> idle_bulk_;
    std::size_t bulk_receives_left_ = 0;
    std::unordered_map<PeerId, fi_addr_t> handles_;
};

} // namespace moor::link::ofi
