// The buffers that a FabricLink posts for packets.
//
// Where the provider allows it, there are a few large ones that many packets share (FI_MULTI_RECV), so that a
// burst of small packets from many senders is not unexpected to the NIC. Otherwise each takes one packet.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "link/ofi/operation.hpp"
#include "link/ofi/receive_rings.hpp"
#include "os/mapping.hpp"
#include "util/free_list.hpp"

#include <vector>

namespace moor::link::ofi {

class ReceiveBuffers {
public:
    // Under a limit on locked memory, they take no more than `packets` packets would.
    ReceiveBuffers(Endpoint& endpoint, const ReceiveRings& rings, Bytes packet_size, std::size_t packets);

    void post_free()
    {
        if (!free_.empty()) {
            post();
        }
    }

    // How many entries of the provider's receive queue packets may take.
    static std::size_t queue_share(const Endpoint& endpoint);

private:
    struct Buffer final : Operation {
        Buffer(ReceiveBuffers& all, std::byte* start) : buffers(all), memory(start) {}
        void on_complete(const Completion& completion, Listener& listener) override;
        bool recover(plan::FaultCode code) override;

        ReceiveBuffers& buffers;
        std::byte* memory;
        Buffer* next = nullptr;
    };

    void post();
    ssize_t post_shared(Buffer& buffer);

    Endpoint& endpoint_;
    const ReceiveRings& rings_;
    bool are_shared_;
    Bytes buffer_size_;
    FreeList<Buffer> free_;
    os::Mapping memory_;
    Registration registration_;
    std::vector<Buffer> buffers_;
};

} // namespace moor::link::ofi
