// Bulk transfers over several rails: split among those that are active, and resumed in a new epoch.
//
// The receiver posts a transfer in stripes, and *grants* each to the sender. In a new epoch it posts and
// grants again those that had not arrived. So the sender must keep its memory until it hears that all has
// *landed*. A transfer that is posted whole on rail 0 in epoch 0 needs no grant.
#pragma once

#include "channel/channel.hpp"

namespace moor::channel {

class Failover;

class Stripes {
public:
    Stripes(Channel& channel, Failover& failover) : channel_(channel), failover_(failover) {}

    bool receive(Peer& from, link::BulkTag cookie, std::span<std::byte> into, void* owner);
    void send(Peer& to, link::BulkTag cookie, std::span<const std::byte> from, void* owner);

    void on_grant(Peer& from, Packet packet);
    void on_landed(Peer& from, Packet packet);
    void on_done(Piece& piece);

    bool post_waiting() { return !waiting_.empty() && retry(); }

    // A link may refuse a stripe for good, if it cannot lock that much memory. Call it at each review.
    void divide_refused();

    // The links of the last epoch have been closed.
    void restart();

private:
    struct Bulk;

    struct Grant {
        link::BulkTag cookie = {};
        link::BulkTag tag = {};
        Bytes offset = 0;
        Bytes size = 0;
        std::uint32_t epoch = 0;
        std::uint32_t rail = 0;
    };

    struct Stripe : Piece, Hook<Stripe> { // linked while it waits to be posted
        Bulk* bulk = nullptr;
        Grant grant;
    };

    struct Bulk {
        Peer* peer = nullptr;
        link::BulkTag cookie = {};
        bool is_inbound = false;
        bool has_landed = false;
        std::span<std::byte> memory = {};
        void* owner = nullptr; // none while only its grants have come
        std::list<Stripe> stripes = {};
        std::list<Bulk>::iterator self = {};
    };

    Bulk& add_bulk(Peer& peer, link::BulkTag cookie, bool is_inbound);
    void begin(Bulk& bulk, std::span<std::byte> memory, void* owner);
    Stripe& add_stripe(Bulk& bulk, const Grant& grant);
    void split(Bulk& bulk, Bytes offset, Bytes size, Bytes longest);
    void post_or_queue(Stripe& stripe);
    bool post(Stripe& stripe);
    bool retry();
    void finish_if_done(Bulk& bulk);

    Channel& channel_;
    Failover& failover_;
    std::list<Bulk> bulks_;
    std::map<std::pair<PeerId, link::BulkTag>, Bulk*> outbound_; // until they land, and the cookie is free
    List<Stripe, Stripe> waiting_;
    long posted_ = 0;
    int vain_reviews_ = 0;
    std::uint16_t serial_ = 0;
};

} // namespace moor::channel
