// Carries a channel's conversations from one epoch to the next. A job with a single rail has none of this.
//
// Every packet is kept until it is acknowledged. When an epoch begins, all links are closed, which is the one
// way that every provider has of taking memory back from a transfer, and the new epoch's are opened. A
// conversation is then held until the peer has been heard in that epoch, and what it lacks has been replayed.
#pragma once

#include "channel/striping.hpp"

namespace moor::channel {

class Failover final : private link::Listener {
public:
    Failover(Channel& channel, std::unique_ptr<Routes> routes, Bytes most_kept);

    // Between epochs, and after a fault. No link may be touched, and some may be missing.
    bool is_halted() const { return announced_.load(std::memory_order_relaxed) != working_epoch_; }
    std::uint32_t epoch() const { return epoch_; }

    Routes& routes() { return *routes_; }
    Stripes& stripes() { return stripes_; }
    Bytes replay_bytes() const { return kept_bytes_; }

    void meet(Peer& peer);

    // Whether a new packet may be sent.
    bool admits(Peer& to)
    {
        return !is_halted() && !to.conversation.is_held && (kept_bytes_ < sweep_step_ || make_room(to));
    }

    void keep(Conversation& conversation, Packet packet);

    // After any packet of this epoch. Freeing usually waits for `keep`, which delays no reply.
    void hear(Peer& from, Kind kind)
    {
        if (from.conversation.is_held || !is_sequenced(kind) || kept_bytes_ >= sweep_step_) [[unlikely]] {
            take_stock(from);
        }
    }

    // Works towards the end of a hold.
    void resume(Peer& to);

    bool poll();

    // Both halt until the next epoch.
    void break_off(std::size_t rail, const std::exception& fault);
    void mourn(const Peer& to);

private:
    static constexpr std::uint32_t no_epoch = ~std::uint32_t{0};

    void on_packet(Packet packet) override;
    void on_bulk_done(void* owner, Bytes size) override;

    bool renew();
    void open_links();
    void take_stock(Peer& peer);
    void forget_delivered(Conversation& conversation);
    bool make_room(Peer& to);
    void ask_for_receipt(Peer& to);

    Channel& channel_;
    std::unique_ptr<Routes> routes_;
    const std::atomic<std::uint32_t>& announced_;
    std::uint32_t epoch_ = 0;
    std::uint32_t working_epoch_ = 0;
    std::uint32_t packet_rails_ = 0;
    bool is_delivering_ = false; // so that the client's exceptions are not taken for a link's
    Stripes stripes_;

    Bytes most_kept_;
    Bytes sweep_step_;
    Bytes sweep_at_;
    Bytes kept_bytes_ = 0;
};

} // namespace moor::channel
