// A FabricLink's bulk transfers: tagged messages from and to the program's memory.
#pragma once

#include "link/ofi/operation_pool.hpp"
#include "link/ofi/packets.hpp"

#include <deque>
#include <optional>
#include <span>

namespace moor::link::ofi {

// As Endpoint::try_register, for the buffer of a message. Throws if the memory is not valid, because the copy
// that replaces a failed registration would end the process with no explanation.
std::optional<Registration> try_register_message(Endpoint& endpoint, std::span<const std::byte> memory,
                                                 std::uint64_t access);

// If the sender cannot register its buffer, it copies the data through packet buffers, as many tagged
// messages. So a receive is posted again until its buffer is full.
class TaggedTransfers {
public:
    TaggedTransfers(Endpoint& endpoint, PeerHandles& peers, Packets& packets);

    bool receive(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner);
    void send(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner);

    void cancel(PeerId peer, Listener& listener); // see Link::cancel_bulk

    bool takes_unexpected() const { return takes_unexpected_; }

    // Posts the transfers for which the provider had no room. Returns whether any has finished.
    bool has_waiting() const { return !waiting_.empty(); }
    bool post_waiting(Listener& listener);

private:
    struct Request {
        bool is_receive = false;
        BulkTag tag = {};
        std::span<std::byte> rest; // what has yet to move
        void* owner = nullptr;
        std::optional<Registration> registration; // none if the data is copied
    };

    struct Transfer final : Operation {
        explicit Transfer(TaggedTransfers& all) : bulk(all) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        void on_failed(Listener& listener) override;
        bool is_incoming() const override { return request.is_receive; }

        TaggedTransfers& bulk;
        Request request;
        Bytes size = 0;
        bool is_cancellable = false; // a receive that is posted
        Transfer* next = nullptr;
    };

    struct CopiedPart final : Operation {
        explicit CopiedPart(TaggedTransfers& all) : bulk(all) {}
        void on_complete(const Completion&, Listener&) override { release(); }
        void release();

        TaggedTransfers& bulk;
        std::byte* buffer = nullptr;
        CopiedPart* next = nullptr;
    };

    void begin(PeerId peer, Request request);
    bool post(Transfer& transfer);
    bool send_by_copy(Transfer& transfer);
    void release(Transfer& transfer);
    void finish(Transfer& transfer, Listener& listener);

    Endpoint& endpoint_;
    PeerHandles& peers_;
    Packets& packets_;
    OperationPool<Transfer> transfers_;
    OperationPool<CopiedPart> copied_parts_;
    std::deque<Transfer*> waiting_; // accepted, but not yet posted to the provider
    std::size_t receives_left_;
    bool takes_unexpected_;
};

} // namespace moor::link::ofi
