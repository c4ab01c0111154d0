// Copies of the unacknowledged packets that have left the SendRing, for sending again after a repair.
#pragma once

#include "channel/packet.hpp"

#include <algorithm>
#include <iterator>
#include <list>
#include <vector>

namespace moor::channel {

class ReplayBuffer {
    using Packets = std::list<std::vector<std::byte>>; // with their headers

public:
    class PeerState {
    public:
        bool has_sent() const { return !sent_.empty(); }
        bool must_replay() const { return !to_replay_.empty(); }

        // After a repair, every copy has to be sent again, oldest first.
        void rewind() { to_replay_.splice(to_replay_.begin(), sent_); }
        Packet next_to_replay() const { return to_replay_.front(); }
        void on_replayed() { sent_.splice(sent_.end(), to_replay_, to_replay_.begin()); }

    private:
        friend ReplayBuffer;

        Packets sent_;      // in this generation, and in order
        Packets to_replay_; // later in the sequence than those
    };

    explicit ReplayBuffer(Bytes limit) : limit_(limit), sweep_step_(limit / 4), sweep_at_(sweep_step_) {}

    Bytes bytes() const { return bytes_; } // for all peers
    bool is_filling() const { return bytes_ >= sweep_step_; }
    bool is_half_full() const { return 2 * bytes_ >= limit_; }
    bool is_full() const { return bytes_ >= limit_; }

    // The ring skips packets in flight, so they may come here after later ones.
    void add(PeerState& state, Packet packet)
    {
        const std::uint32_t sequence = header_of(packet).sequence;
        auto place = state.sent_.end();
        while (place != state.sent_.begin() && precedes(sequence, header_of(*std::prev(place)).sequence)) {
            --place;
        }
        if (spares_.empty() || packet.size() > max_spare_size) {
            state.sent_.emplace(place, packet.begin(), packet.end());
        } else {
            spares_.front().assign(packet.begin(), packet.end());
            state.sent_.splice(place, spares_, spares_.begin());
        }
        bytes_ += std::ssize(packet);
    }

    // Frees the copies whose sequence numbers precede `acked`.
    void release(PeerState& state, std::uint32_t acked)
    {
        for (Packets* packets : {&state.sent_, &state.to_replay_}) {
            while (!packets->empty() && precedes(header_of(packets->front()).sequence, acked)) {
                bytes_ -= std::ssize(packets->front());
                if (packets->front().size() <= max_spare_size && spares_.size() < max_spares) {
                    spares_.splice(spares_.begin(), *packets, packets->begin());
                } else {
                    packets->pop_front();
                }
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

    // Packets this short are routinely copied here, which is cheaper than asking for their acks.
    static constexpr std::size_t max_spare_size = KiB;

private:
    static constexpr std::size_t max_spares = 1024;

    Bytes limit_;
    Bytes sweep_step_;
    Bytes sweep_at_;
    Bytes bytes_ = 0;
    Packets spares_; // whose memory is reused
};

} // namespace moor::channel
