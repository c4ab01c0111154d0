// A FabricLink's RMA: the memory that it exports, and its reads and writes of other processes' memory.
#pragma once

#include "link/ofi/bounce_buffers.hpp"
#include "link/ofi/operation_pool.hpp"
#include "link/ofi/peer_handles.hpp"

#include <optional>
#include <span>
#include <unordered_map>

namespace moor::link::ofi {

// An operation that cannot start at once is refused.
class RmaTransfers {
public:
    RmaTransfers(Endpoint& endpoint, PeerHandles& peers) : endpoint_(endpoint), peers_(peers) {}

    std::optional<RemoteAddress> export_memory(const void* name, std::span<std::byte> memory);
    void revoke_memory(const void* name) { exports_.erase(name); }
    bool post(PeerId peer, const RmaOp& rma, void* owner);

private:
    struct Access final : Operation {
        explicit Access(RmaTransfers& all) : transfers(all) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        void on_failed(Listener& listener) override;

        RmaTransfers& transfers;
        RmaOp rma = {};
        void* owner = nullptr;
        BounceBuffers* lender = nullptr; // of `copy`
        std::byte* copy = nullptr;       // null if the program's memory is used in place
        std::optional<Registration> registration;
        Access* next = nullptr;
    };

    bool prepare_memory(Access& access);
    ssize_t post_access(Access& access);
    void release(Access& access);

    Endpoint& endpoint_;
    PeerHandles& peers_;
    BounceBuffers small_buffers_{256, 256};
    BounceBuffers large_buffers_{16 * KiB, 16};
    OperationPool<Access> accesses_;
    std::unordered_map<const void*, Registration> exports_;
};

} // namespace moor::link::ofi
