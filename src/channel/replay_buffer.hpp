// Copies of the packets that have not been acknowledged, for sending again after failover.
#pragma once

#include "channel/packet.hpp"

#include <algorithm>
#include <list>
#include <vector>

namespace moor::channel {

class ReplayBuffer {
public:
    class PeerState {
    public:
        bool has_sent() const { return !sent_.empty(); }
        bool must_replay() const { return !to_replay_.empty(); }

        // After failover, every copy has to be sent again, oldest first.
        void rewind() { to_replay_.splice(to_replay_.begin(), sent_); }
        Packet next_to_replay() const { return to_replay_.front(); }
        void on_replayed() { sent_.splice(sent_.end(), to_replay_, to_replay_.begin()); }

    private:
        friend ReplayBuffer;
        using Packets = std::list<std::vector<std::byte>>; // with their headers, and in order

        Packets sent_;      // in this generation
        Packets to_replay_; // later in the sequence than those
    };

    explicit ReplayBuffer(Bytes limit) : limit_(limit), sweep_step_(limit / 4), sweep_at_(sweep_step_) {}

    Bytes bytes() const { return bytes_; } // for all peers
    bool is_filling() const { return bytes_ >= sweep_step_; }
    bool is_full() const { return bytes_ >= limit_; }

    void add(PeerState& state, Packet packet)
    {
        state.sent_.emplace_back(packet.begin(), packet.end());
        bytes_ += std::ssize(packet);
    }

    // Frees the copies whose sequence numbers precede `acked`.
    void release(PeerState& state, std::uint32_t acked)
    {
        for (PeerState::Packets* packets : {&state.sent_, &state.to_replay_}) {
            while (!packets->empty() && precedes(header_of(packets->front()).sequence, acked)) {
                bytes_ -= std::ssize(packets->front());
                packets->pop_front();
            }
        }
    }

    // Calls `sweep`, which may release copies, each time that the buffer has grown by a quarter of its limit.
    template <class Sweep>
    void sweep_if_due(Sweep sweep)
    {
        if (bytes_ >= sweep_at_) {
            sweep();
            sweep_at_ = bytes_ + sweep_step_;
        }
        sweep_at_ = std::min(sweep_at_, bytes_ + sweep_step_);
    }

private:
    Bytes limit_;
    Bytes sweep_step_;
    Bytes sweep_at_;
    Bytes bytes_ = 0;
};

} // namespace moor::channel
