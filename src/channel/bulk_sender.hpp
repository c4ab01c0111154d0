// The sender's half of a bulk transfer; see bulk_protocol.hpp.
#pragma once

#include "channel/bulk.hpp"
#include "channel/bulk_protocol.hpp"
#include "util/free_list.hpp"

#include <deque>

namespace moor::channel {

class PeerTable;

class BulkSender {
public:
    BulkSender(Rank rank, Client& client, const PeerTable& peers, RailSet& rails, BulkTransfers& bulk,
               Traffic& traffic)
        : rank_(rank), client_(client), peers_(peers), rails_(rails), bulk_(bulk), traffic_(traffic)
    {
    }

    // The memory must not change until Client::on_bulk_done, which comes once the offer is closed and the
    // links have let go of it.
    OfferId open(Peer& to, std::span<const std::byte> memory, void* owner);

    // The same for a GPU's memory, which it exposes at once. Returns none if no link has taken it.
    OfferId try_open_in_gpu(Peer& to, std::span<const std::byte> memory, int gpu, void* owner);

    // Exposes the memory if the links can, and returns the Offer to send. If `may_send_ahead`, call
    // `on_offer_sent` as soon as that has left, or else this again.
    Packet expose(OfferId id, bool may_send_ahead);
    void on_offer_sent(OfferId id);

    // For an offer of which the receiver will take no more. It may call Client::on_bulk_done.
    void close(OfferId id) { close(send_of(id)); }

    // The receivers may then need any rail to be polled, if only to connect.
    bool has_offers() const { return offers_ != 0; }

    // Such a transfer may be unmatched, so it does not count as in flight. But it moves only while polled.
    bool has_sent_ahead() const { return ahead_slots_ != 0; }

    void on_request(Peer& from, Packet packet);
    void on_fin(Peer& from, Packet packet);
    // For one that has failed too, since the receiver asks again for what it lacks.
    void on_stripe_done(LinkOp& op);
    void on_closed(std::size_t rail);

    // Calls `visit(peer, size, rails)`, with a bit for each rail whose link is sending from the memory.
    void for_each_offer(auto visit) const
    {
        for (auto send = sends_.begin(); has_offers() && send != sends_.end(); ++send) {
            if (send->peer != nullptr) {
                visit(*send->peer, std::ssize(send->memory), send->busy_rails);
            }
        }
    }

    // Calls `visit(op)` for each offer that is closed, and that some link has yet to let go of.
    void for_each_lingering(auto visit)
    {
        for (auto send = sends_.begin(); has_offers() && send != sends_.end(); ++send) {
            if (send->peer != nullptr && send->is_closed) {
                send->rail = std::uint8_t(std::countr_zero(send->busy_rails));
                visit(*send);
            }
        }
    }

private:
    // It is the context of all its stripes. Its peer is null while it is free.
    struct Send : LinkOp {
        std::span<const std::byte> memory;
        link::OptionalGpu gpu;
        Offer offer;
        std::array<void*, max_rails> exposures = {};
        std::array<int, max_rails> stripes_in_flight = {};
        std::uint32_t busy_rails = 0; // a bit for each that has any
        std::uint32_t ahead_slot = 0; // its bit of `ahead_slots_`, if it was sent ahead
        bool is_ahead_in_flight = false;
        bool has_tried_exposing = false; // in the generation of its offer
        bool is_closed = false;
        Send* next = nullptr;
    };

    // An id is an index into `sends_`, below a count of that element's uses.
    static std::uint32_t index_of(OfferId id) { return static_cast<std::uint32_t>(id); }
    Send& send_of(OfferId id) { return sends_[index_of(id)]; }
    Send& find_open(OfferId id, const Peer& peer);

    bool try_expose(Send& send, std::uint32_t rail);
    bool can_send_ahead(const Send& send) const;
    link::BulkTag next_ahead_tag();
    bool try_post(Send& send, std::uint32_t rail, link::BulkTag tag, std::span<const std::byte> stripe);
    void end_stripes(Send& send, std::size_t rail, int count);
    void revoke(Send& send);
    void close(Send& send);
    void finish_if_done(Send& send);
    void release(Send& send);

    Rank rank_;
    Client& client_;
    const PeerTable& peers_;
    RailSet& rails_;
    BulkTransfers& bulk_;
    Traffic& traffic_;

    std::deque<Send> sends_;
    FreeList<Send> free_;
    long offers_ = 0;

    // Unmatched messages must not fill the provider's queues, so each that is sent ahead takes one of these
    // bits.
    std::uint32_t ahead_slots_ = 0;
    std::uint32_t ahead_serial_ = 0;
};

} // namespace moor::channel
