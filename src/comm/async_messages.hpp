// A window's messages that nobody waits for. It keeps each until it is done.
#pragma once

#include "comm/comm.hpp"
#include "datatype/layout.hpp"
#include "engine/engine.hpp"

#include <functional>
#include <span>

namespace moor::comm {

class AsyncMessages {
public:
    // Gets the size of what was received. It runs from the engine's progress.
    using Then = std::function<void(Bytes size)>;

    explicit AsyncMessages(const Comm& team) : team_(team) {}

    engine::Engine& engine() const { return team_.engine(); }
    engine::Envelope envelope(Rank source, int tag) const { return {team_.context(), source, tag}; }

    void send_copy(Rank to, int tag, std::span<const std::byte> bytes);

    // Returns when an empty message has left for each rank, whatever else is still under way.
    void tell(const std::vector<Rank>& ranks, int tag);

    // The buffer's layout is kept alive, but not its memory.
    void send(Rank to, int tag, const datatype::Buffer& buffer, Then then = {});
    void receive(Rank from, int tag, const datatype::Buffer& buffer, Then then);

    // See Engine::try_access.
    bool try_access(Rank target, const link::RmaOp& access, Then then);

    channel::Channel& channel() const { return engine().channel(); }
    channel::Peer& peer(Rank rank) const { return channel().peer(team_.peer(rank)); }

    long under_way() const { return under_way_; }
    long copies() const { return copies_; } // of those

private:
    struct Letter;

    Letter& new_letter(const datatype::Buffer& buffer, Then then);

    const Comm& team_;
    long under_way_ = 0;
    long copies_ = 0;
};

} // namespace moor::comm
