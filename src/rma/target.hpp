// The target side of a window, for origins that do not map this rank's memory. It runs from the engine's
// progress. protocol.hpp has the messages.
#pragma once

#include "comm/async_messages.hpp"
#include "rma/protocol.hpp"
#include "rma/regions.hpp"

#include <list>
#include <set>

namespace moor::rma {

class Target {
public:
    // `memory` may be exported for the provider's RMA. It is empty for a dynamic window, whose memory
    // changes. The name of the export is the address of `regions`.
    Target(comm::AsyncMessages& messages, const RegionSet& regions, std::span<std::byte> memory,
           SegmentLocks& locks);

    // Cancels the posted receive and waits for it. Call this before destruction.
    void close();

    // Grants the lock to the queued requests that can now take it.
    void grant_locks();

private:
    struct OpReceive : engine::Transfer {
        Target* target = nullptr;
    };

    struct RemoteWaiter {
        EpochLock::Request request;
        Rank origin;
        int reply_tag;
    };

    void post_receive();
    void handle_op(Rank origin);
    void handle_access(Rank origin, const protocol::OpHeader& header, std::span<const StridedRun> runs,
                       const std::byte* data);
    void handle_bulk(Rank origin, const protocol::OpHeader& header, const StridedRun& run);
    void reply(Rank origin, int tag, bool is_success);

    comm::AsyncMessages& messages_;
    const RegionSet& regions_;
    std::span<std::byte> memory_;
    SegmentLocks& locks_;
    OpReceive receive_;
    std::unique_ptr<std::byte[]> receive_buffer_;
    std::vector<std::byte> values_;
    std::list<RemoteWaiter> waiters_;
    std::set<Rank> range_errors_; // origins with a range error that is not yet reported
    bool is_closing_ = false;
};

} // namespace moor::rma
