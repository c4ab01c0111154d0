// A FabricLink's bulk reads: exposing a message at its sender, and reading it at its receiver.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "link/ofi/operation.hpp"
#include "link/ofi/operation_pool.hpp"
#include "link/ofi/peer_handles.hpp"

#include <optional>
#include <span>

namespace moor::link::ofi {

class BulkReads {
public:
    BulkReads(Endpoint& endpoint, PeerHandles& peers);

    std::optional<Exposure> expose(std::span<const std::byte> memory, OptionalGpu gpu);
    void revoke(const Exposure& exposure);
    PostResult read(PeerId from, RemoteAddress source, std::span<std::byte> memory, OptionalGpu gpu,
                    void* owner);

private:
    struct Region {
        explicit Region(BulkReads&) {}

        std::optional<Registration> registration;
        Bytes size = 0;
        Region* next = nullptr;
    };

    struct Read final : Operation {
        explicit Read(BulkReads& all) : reads(all) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        void on_failed(Listener& listener) override;
        bool is_incoming() const override { return true; }
        void release();

        BulkReads& reads;
        std::optional<Registration> registration;
        Bytes size = 0;
        void* owner = nullptr;
        Read* next = nullptr;
    };

    Endpoint& endpoint_;
    PeerHandles& peers_;
    bool is_enabled_;
    std::size_t regions_left_;
    Bytes exposed_ = 0;
    long reads_in_flight_ = 0;
    OperationPool<Region> regions_;
    OperationPool<Read> reads_;
};

} // namespace moor::link::ofi
