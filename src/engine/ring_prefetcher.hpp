// Uses the time that a rank spends spinning to prefetch the ring that it last sent on, for a like message.
#pragma once

#include "channel/peer.hpp"

namespace moor::engine {

class RingPrefetcher {
public:
    explicit RingPrefetcher(bool is_enabled) : is_enabled_(is_enabled) {}

    void on_sent(channel::Peer& to, Bytes size)
    {
        peer_ = is_enabled_ ? &to : nullptr;
        size_ = size;
    }

    bool has_work() const { return peer_ != nullptr; }

    [[gnu::noinline]] void step()
    {
        if (!peer_->is_local() || !peer_->shm.prefetch(size_)) {
            peer_ = nullptr;
        }
    }

private:
    bool is_enabled_;
    channel::Peer* peer_ = nullptr;
    Bytes size_ = 0;
};

} // namespace moor::engine
