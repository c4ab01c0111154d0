#include "channel/failover.hpp"

#include <bit>

namespace moor::channel {
namespace {

// Below this, a grant and a second completion take longer than the second rail saves.
constexpr Bytes least_stripe = 64 * KiB;

// A link that refuses the least of stripes for this long, with no other posted, will never take it.
constexpr int most_vain_reviews = 12;

// The next of `rails` after `rail`, going round.
std::uint32_t rail_after(std::uint32_t rail, std::uint32_t rails)
{
    const std::uint32_t later = rails & (~std::uint32_t{1} << rail);
    return std::countr_zero(later != 0 ? later : rails);
}

} // namespace

Stripes::Bulk& Stripes::add_bulk(Peer& peer, link::BulkTag cookie, bool is_inbound)
{
    const auto added = bulks_.insert(bulks_.end(), {&peer, cookie, is_inbound});
    added->self = added;
    if (!is_inbound) {
        outbound_.emplace(std::pair(peer.id, cookie), &*added);
    }
    return *added;
}

void Stripes::begin(Bulk& bulk, std::span<std::byte> memory, void* owner)
{
    bulk.memory = memory;
    bulk.owner = owner;
    channel_.count_bulk(*bulk.peer, 1);
}

Stripes::Stripe& Stripes::add_stripe(Bulk& bulk, const Grant& grant)
{
    Stripe& stripe = bulk.stripes.emplace_back();
    stripe.peer = bulk.peer;
    stripe.is_inbound = bulk.is_inbound;
    stripe.bulk = &bulk;
    stripe.grant = grant;
    return stripe;
}

// Cookies count up from one number, so a serial in their high bits keeps the tags of stripes apart.
void Stripes::split(Bulk& bulk, Bytes offset, Bytes size, Bytes longest)
{
    const Route& route = bulk.peer->conversation.route;
    const Bytes ways = std::clamp<Bytes>(size / least_stripe, 1, std::popcount(route.bulk_rails));
    const Bytes share = std::min(longest, (size + ways - 1) / ways);
    const Bytes end = offset + size;
    for (std::uint32_t rail = route.rail; offset < end; rail = rail_after(rail, route.bulk_rails)) {
        const Bytes length = std::min({share, end - offset, channel_.rails_[rail]->max_bulk()});
        const bool is_implied = failover_.epoch() == 0 && rail == 0 && length == std::ssize(bulk.memory);
        const std::uint64_t serial = is_implied ? 0 : 1 + serial_++ % 0xffff;
        const auto tag = link::BulkTag(static_cast<std::uint64_t>(bulk.cookie) + (serial << 32));
        add_stripe(bulk, {bulk.cookie, tag, offset, length, failover_.epoch(), rail});
        offset += length;
    }
}

// The first grant must be ahead of the client's own request, or the sender would take it as implied.
bool Stripes::receive(Peer& from, link::BulkTag cookie, std::span<std::byte> into, void* owner)
{
    if (failover_.is_halted()) {
        return false;
    }
    Bulk& bulk = add_bulk(from, cookie, true);
    begin(bulk, into, owner);
    split(bulk, 0, std::ssize(into), std::ssize(into));
    if (!post(bulk.stripes.front())) {
        channel_.count_bulk(from, -1);
        bulks_.erase(bulk.self);
        return false;
    }
    std::for_each(++bulk.stripes.begin(), bulk.stripes.end(), [this](Stripe& rest) { post_or_queue(rest); });
    return true;
}

void Stripes::send(Peer& to, link::BulkTag cookie, std::span<const std::byte> from, void* owner)
{
    const auto granted = outbound_.find({to.id, cookie});
    const bool is_implied = granted == outbound_.end();
    Bulk& bulk = is_implied ? add_bulk(to, cookie, false) : *granted->second;
    begin(bulk, {const_cast<std::byte*>(from.data()), from.size()}, owner);
    if (is_implied && failover_.epoch() == 0) {
        add_stripe(bulk, {cookie, cookie, 0, std::ssize(from)});
    }
    for (Stripe& stripe : bulk.stripes) {
        post_or_queue(stripe);
    }
}

void Stripes::on_grant(Peer& from, Packet packet)
{
    const auto grant = payload_as<Grant>(packet);
    if (grant.epoch != failover_.epoch()) {
        return; // another follows
    }
    if (grant.rail >= channel_.rails_.size() || !channel_.rails_[grant.rail]) {
        fail("a peer asked for bytes on a rail that is not in use");
    }
    const auto known = outbound_.find({from.id, grant.cookie});
    Bulk& bulk = known != outbound_.end() ? *known->second : add_bulk(from, grant.cookie, false);
    Stripe& stripe = add_stripe(bulk, grant);
    if (bulk.owner != nullptr) {
        post_or_queue(stripe);
    }
}

void Stripes::post_or_queue(Stripe& stripe)
{
    if (!post(stripe)) {
        waiting_.push_back(stripe);
    }
}

bool Stripes::post(Stripe& stripe)
{
    const Grant& grant = stripe.grant;
    const std::span memory = stripe.bulk->memory;
    if (grant.offset < 0 || grant.size <= 0 || grant.size > std::ssize(memory) - grant.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    if (!channel_.post(stripe, grant.rail, grant.tag, memory.subspan(grant.offset, grant.size))) {
        return false;
    }
    posted_++;
    vain_reviews_ = 0;
    if (stripe.is_inbound && grant.tag != grant.cookie) {
        channel_.send(*stripe.peer, Kind::grant, std::as_bytes(std::span(&grant, 1)));
    }
    return true;
}

bool Stripes::retry()
{
    bool any = false;
    const Stripe* refused = nullptr;
    for (Stripe* stripe = waiting_.first(); stripe != nullptr;) {
        Stripe* next = waiting_.after(*stripe);
        const bool is_hopeless = refused != nullptr && refused->peer == stripe->peer &&
                                 refused->grant.rail == stripe->grant.rail &&
                                 refused->is_inbound == stripe->is_inbound;
        if (!is_hopeless && post(*stripe)) {
            waiting_.remove(*stripe);
            any = true;
        } else {
            refused = stripe;
        }
        stripe = next;
    }
    return any;
}

void Stripes::divide_refused()
{
    Stripe* refused = waiting_.first();
    while (refused != nullptr && !(refused->is_inbound && refused->grant.size > least_stripe)) {
        refused = waiting_.after(*refused);
    }
    if (refused == nullptr) {
        const Stripe* first = waiting_.first();
        if (first != nullptr && first->is_inbound && posted_ == 0 && ++vain_reviews_ == most_vain_reviews) {
            failover_.break_off(first->grant.rail,
                                Error("no memory can be locked for a large message\n"
                                      "  try: a higher limit on locked memory (ulimit -l)"));
        }
        return;
    }
    Bulk& bulk = *refused->bulk;
    const auto last = std::prev(bulk.stripes.end());
    split(bulk, refused->grant.offset, refused->grant.size, std::max(least_stripe, refused->grant.size / 16));
    std::for_each(std::next(last), bulk.stripes.end(), [this](Stripe& part) { waiting_.push_back(part); });
    waiting_.remove(*refused);
    bulk.stripes.remove_if([&](const Stripe& stripe) { return &stripe == refused; });
}

void Stripes::on_done(Piece& piece)
{
    Bulk& bulk = *static_cast<Stripe&>(piece).bulk;
    posted_--;
    bulk.stripes.remove_if([&](const Stripe& stripe) { return &stripe == &piece; });
    if (bulk.is_inbound && bulk.stripes.empty()) {
        bulk.has_landed = true;
        channel_.send(*bulk.peer, Kind::landed, std::as_bytes(std::span(&bulk.cookie, 1)));
    }
    finish_if_done(bulk);
}

void Stripes::on_landed(Peer& from, Packet packet)
{
    const auto entry = outbound_.extract({from.id, payload_as<link::BulkTag>(packet)});
    if (!entry || entry.mapped()->owner == nullptr) {
        fail("a peer spoke of a transfer that is not under way");
    }
    entry.mapped()->has_landed = true;
    finish_if_done(*entry.mapped());
}

void Stripes::finish_if_done(Bulk& bulk)
{
    if (bulk.has_landed && bulk.stripes.empty()) {
        void* const owner = bulk.owner;
        const Bytes size = std::ssize(bulk.memory);
        channel_.count_bulk(*bulk.peer, -1);
        bulks_.erase(bulk.self);
        channel_.client_.on_bulk_done(owner, size);
    }
}

// An epoch whose links could not all be opened is followed by another, which splits what is missing.
void Stripes::restart()
{
    posted_ = vain_reviews_ = 0;
    while (waiting_.pop_front() != nullptr) {
    }
    for (auto next = bulks_.begin(); next != bulks_.end();) {
        Bulk& bulk = *next++;
        if (!bulk.is_inbound) {
            bulk.stripes.clear();
            finish_if_done(bulk);
        } else if (!failover_.is_halted()) {
            for (const Stripe& missing : std::exchange(bulk.stripes, {})) {
                split(bulk, missing.grant.offset, missing.grant.size, missing.grant.size);
            }
            for (Stripe& stripe : bulk.stripes) {
                waiting_.push_back(stripe);
            }
        }
    }
}

} // namespace moor::channel
