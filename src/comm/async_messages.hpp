// Fire-and-forget messages on a communicator's context, for windows and shared file pointers.
#pragma once

#include "comm/comm.hpp"
#include "datatype/layout.hpp"
#include "engine/engine.hpp"

#include <functional>
#include <span>

namespace moor::comm {

// Owns each transfer until it completes. It must not be destroyed while any is pending.
class AsyncMessages {
public:
    // Called from the engine's progress when a transfer completes, with the number of bytes received.
    using Callback = std::function<void(Bytes size)>;

    explicit AsyncMessages(const Comm& comm) : comm_(comm) {}

    engine::Engine& engine() const { return comm_.engine(); }
    PeerId peer(Rank rank) const { return comm_.peer(rank); }
    engine::Envelope envelope(Rank source, int tag) const { return {comm_.context(), source, tag}; }

    // Sends a copy of the bytes, so the caller may reuse them at once.
    void send_copy(Rank to, int tag, std::span<const std::byte> bytes);

    // Sends an empty message to each rank, and waits until those sends have completed.
    void notify(const std::vector<Rank>& ranks, int tag);

    // These keep the buffer's layout alive until completion. The caller keeps its memory alive.
    void send(Rank to, int tag, const datatype::Buffer& buffer, Callback callback = {});
    void receive(Rank from, int tag, const datatype::Buffer& buffer, Callback callback);

    // Starts an engine::RmaOp or an engine::AtomicOp. See Engine::try_rma.
    template <class Op>
    bool try_rma(Rank target, const Op& op, Callback callback);

    long pending() const { return pending_; }
    long pending_copies() const { return pending_copies_; } // the pending transfers that came from send_copy

private:
    struct Message;

    Message& new_message(const datatype::Buffer& buffer, Callback callback);

    const Comm& comm_;
    long pending_ = 0;
    long pending_copies_ = 0;
};

} // namespace moor::comm
