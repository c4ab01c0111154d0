// A FabricLink's atomic operations on memory that a process has exported.
#pragma once

#include "link/ofi/operation_pool.hpp"
#include "link/ofi/peer_handles.hpp"

namespace moor::link::ofi {

class Atomics {
public:
    Atomics(Endpoint& endpoint, PeerHandles& peers) : endpoint_(endpoint), peers_(peers) {}

    // False for all kinds unless the provider's row says that the NIC does them. Other providers emulate them
    // when the target polls, which gains nothing over a message.
    bool supports(AtomicKind kind) const;

    bool post(PeerId peer, const AtomicOp& atomic, void* owner);

private:
    struct Fetch final : Operation {
        explicit Fetch(Atomics& all) : atomics(all) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        void on_failed(Listener& listener) override;

        Atomics& atomics;
        AtomicOp op = {};
        std::uint64_t fetched = 0;
        void* owner = nullptr;
        Fetch* next = nullptr;
    };

    Endpoint& endpoint_;
    PeerHandles& peers_;
    OperationPool<Fetch> fetches_;
};

} // namespace moor::link::ofi
