// Bulk transfers in a job with several rails: split among the active rails, and resumed after failover.
//
// The receiver splits a transfer into stripes, posts each, and grants it to the sender. In a new generation
// it posts and grants again the stripes that had not arrived. So the sender must keep its buffer until the
// whole transfer is acknowledged.
//
//   Packet        Payload  From      Meaning
//   stripe_grant  Grant    receiver  This stripe is posted: send it. It is implied, and not sent, for a
//                                    transfer that is posted whole on rail 0 in generation 0.
//   bulk_ack      BulkTag  receiver  All stripes have arrived.
#pragma once

#include "channel/bulk.hpp"
#include "util/list.hpp"

#include <list>
#include <map>

namespace moor::channel {

class Striping {
public:
    Striping(Client& client, RailSet& rails, ReliableStream& stream, BulkTransfers& bulk)
        : client_(client), rails_(rails), stream_(stream), bulk_(bulk)
    {
    }

    bool try_receive(Peer& from, link::BulkTag tag, std::span<std::byte> into, void* owner);
    void send(Peer& to, link::BulkTag tag, std::span<const std::byte> from, void* owner);

    void on_grant(Peer& from, Packet packet);
    void on_bulk_ack(Peer& from, Packet packet);
    void on_stripe_done(LinkOp& op);

    // Retries the stripes that a link has refused, and tells whether any was posted.
    bool post_waiting() { return !waiting_.empty() && retry(); }

    // A link may refuse a stripe for ever, if it cannot pin that much memory. Call this at each stall check.
    void split_refused();

    // For a new generation. The links of the last one have been closed.
    void restart();

private:
    struct Transfer;

    struct Grant {
        link::BulkTag transfer_tag = {};
        link::BulkTag stripe_tag = {};
        Bytes offset = 0;
        Bytes size = 0;
        std::uint32_t generation = 0;
        std::uint32_t rail = 0;
    };

    struct Stripe : LinkOp, Hook<Stripe> { // linked while it waits to be posted
        Transfer* transfer = nullptr;
        Grant grant;

        bool is_receive() const { return type == Type::bulk_receive; }
    };

    struct Transfer {
        Peer* peer = nullptr;
        link::BulkTag tag = {};
        LinkOp::Type type = {};
        bool has_arrived = false;
        std::span<std::byte> memory = {};
        void* owner = nullptr;          // null for a send of which only grants have come
        std::list<Stripe> stripes = {}; // those that have not completed
        std::list<Transfer>::iterator self = {};
    };

    Transfer& add_transfer(Peer& peer, link::BulkTag tag, LinkOp::Type type);
    void begin(Transfer& transfer, std::span<std::byte> memory, void* owner);
    static Stripe& add_stripe(Transfer& transfer, const Grant& grant);
    void split(Transfer& transfer, Bytes offset, Bytes size, Bytes max_stripe);
    void post_or_queue(Stripe& stripe);
    bool try_post(Stripe& stripe);
    bool retry();
    void complete_if_done(Transfer& transfer);

    Client& client_;
    RailSet& rails_;
    ReliableStream& stream_;
    BulkTransfers& bulk_;

    std::list<Transfer> transfers_;
    std::map<std::pair<PeerId, link::BulkTag>, Transfer*> sends_; // until the ack, which frees the tag
    List<Stripe, Stripe> waiting_;
    long posted_ = 0;
    int checks_without_post_ = 0;
    std::uint16_t serial_ = 0;
};

} // namespace moor::channel
