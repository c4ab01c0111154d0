#include "channel/striping.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace moor::channel {
namespace {

// Below this, a grant and a second completion take longer than the second rail saves.
constexpr Bytes min_stripe = 64 * KiB;

// A link that refuses the smallest stripe for this many stall checks, with no other posted, will never take
// it.
constexpr int max_checks_without_post = 12;

// The next of `rails` after `rail`, wrapping around.
std::uint32_t rail_after(std::uint32_t rail, std::uint32_t rails)
{
    const std::uint32_t later = rails & (~std::uint32_t{1} << rail);
    return std::countr_zero(later != 0 ? later : rails);
}

} // namespace

Striping::Transfer& Striping::add_transfer(Peer& peer, link::BulkTag tag, LinkOp::Type type)
{
    const auto added = transfers_.insert(transfers_.end(), {&peer, tag, type});
    added->self = added;
    if (type == LinkOp::Type::bulk_send) {
        sends_.emplace(std::pair(peer.id, tag), &*added);
    }
    return *added;
}

void Striping::begin(Transfer& transfer, std::span<std::byte> memory, void* owner)
{
    transfer.memory = memory;
    transfer.owner = owner;
    bulk_.count_in_flight(*transfer.peer, 1);
}

Striping::Stripe& Striping::add_stripe(Transfer& transfer, const Grant& grant)
{
    Stripe& stripe = transfer.stripes.emplace_back();
    stripe.peer = transfer.peer;
    stripe.type = transfer.type;
    stripe.transfer = &transfer;
    stripe.grant = grant;
    return stripe;
}

// The tags of transfers count up from one number, so a serial in the high bits gives each stripe its own.
void Striping::split(Transfer& transfer, Bytes offset, Bytes size, Bytes max_stripe)
{
    const Route& route = transfer.peer->stream.route();
    const Bytes ways = std::clamp<Bytes>(size / min_stripe, 1, std::popcount(route.bulk_rails));
    const Bytes share = std::min(max_stripe, (size + ways - 1) / ways);
    const Bytes end = offset + size;
    for (std::uint32_t rail = route.rail; offset < end; rail = rail_after(rail, route.bulk_rails)) {
        const Bytes length = std::min({share, end - offset, rails_[rail]->max_bulk()});
        const bool is_implied =
            rails_.generation() == 0 && rail == 0 && length == std::ssize(transfer.memory);
        const std::uint64_t serial = is_implied ? 0 : 1 + serial_++ % 0xffff;
        const auto tag = link::BulkTag(static_cast<std::uint64_t>(transfer.tag) + (serial << 32));
        add_stripe(transfer, {transfer.tag, tag, offset, length, rails_.generation(), rail});
        offset += length;
    }
}

// The first grant must precede the client's CTS. Otherwise the sender would assume an implied grant.
bool Striping::try_receive(Peer& from, link::BulkTag tag, std::span<std::byte> into, void* owner)
{
    if (rails_.is_halted()) {
        return false;
    }
    Transfer& transfer = add_transfer(from, tag, LinkOp::Type::bulk_receive);
    begin(transfer, into, owner);
    split(transfer, 0, std::ssize(into), std::ssize(into));
    if (!try_post(transfer.stripes.front())) {
        bulk_.count_in_flight(from, -1);
        transfers_.erase(transfer.self);
        return false;
    }
    std::for_each(++transfer.stripes.begin(), transfer.stripes.end(),
                  [this](Stripe& stripe) { post_or_queue(stripe); });
    return true;
}

void Striping::send(Peer& to, link::BulkTag tag, std::span<const std::byte> from, void* owner)
{
    const auto granted = sends_.find({to.id, tag});
    const bool is_implied = granted == sends_.end();
    Transfer& transfer = is_implied ? add_transfer(to, tag, LinkOp::Type::bulk_send) : *granted->second;
    begin(transfer, {const_cast<std::byte*>(from.data()), from.size()}, owner);
    if (is_implied && rails_.generation() == 0) {
        add_stripe(transfer, {tag, tag, 0, std::ssize(from)});
    }
    for (Stripe& stripe : transfer.stripes) {
        post_or_queue(stripe);
    }
}

void Striping::on_grant(Peer& from, Packet packet)
{
    const auto grant = payload_as<Grant>(packet);
    if (grant.generation != rails_.generation()) {
        return; // it was replayed, and the receiver grants the stripe again
    }
    if (grant.rail >= rails_.size() || rails_[grant.rail] == nullptr) {
        fail("a peer asked for bytes on a rail that is not in use");
    }
    const auto known = sends_.find({from.id, grant.transfer_tag});
    Transfer& transfer = known != sends_.end()
                             ? *known->second
                             : add_transfer(from, grant.transfer_tag, LinkOp::Type::bulk_send);
    Stripe& stripe = add_stripe(transfer, grant);
    if (transfer.owner != nullptr) {
        post_or_queue(stripe);
    }
}

void Striping::post_or_queue(Stripe& stripe)
{
    if (!try_post(stripe)) {
        waiting_.push_back(stripe);
    }
}

bool Striping::try_post(Stripe& stripe)
{
    const Grant& grant = stripe.grant;
    const std::span memory = stripe.transfer->memory;
    if (grant.offset < 0 || grant.size <= 0 || grant.size > std::ssize(memory) - grant.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    if (!bulk_.try_post(stripe, grant.rail, grant.stripe_tag, memory.subspan(grant.offset, grant.size))) {
        return false;
    }
    posted_++;
    checks_without_post_ = 0;
    if (stripe.is_receive() && grant.stripe_tag != grant.transfer_tag) {
        stream_.send(*stripe.peer, Kind::stripe_grant, as_packet(grant));
    }
    return true;
}

bool Striping::retry()
{
    bool any = false;
    const Stripe* refused = nullptr;
    for (Stripe* stripe = waiting_.first(); stripe != nullptr;) {
        Stripe* next = waiting_.after(*stripe);
        const bool is_like_refused = refused != nullptr && refused->peer == stripe->peer &&
                                     refused->grant.rail == stripe->grant.rail &&
                                     refused->type == stripe->type;
        if (!is_like_refused && try_post(*stripe)) {
            waiting_.remove(*stripe);
            any = true;
        } else {
            refused = stripe;
        }
        stripe = next;
    }
    return any;
}

void Striping::split_refused()
{
    Stripe* refused = waiting_.first();
    while (refused != nullptr && !(refused->is_receive() && refused->grant.size > min_stripe)) {
        refused = waiting_.after(*refused);
    }
    if (refused == nullptr) {
        const Stripe* first = waiting_.first();
        if (first != nullptr && first->is_receive() && posted_ == 0 &&
            ++checks_without_post_ == max_checks_without_post) {
            rails_.report_fault(first->grant.rail,
                                Error("no memory can be locked for a large message\n"
                                      "  try: a higher limit on locked memory (ulimit -l)"));
        }
        return;
    }
    Transfer& transfer = *refused->transfer;
    const auto last = std::prev(transfer.stripes.end());
    split(transfer, refused->grant.offset, refused->grant.size,
          std::max(min_stripe, refused->grant.size / 16));
    std::for_each(std::next(last), transfer.stripes.end(),
                  [this](Stripe& part) { waiting_.push_back(part); });
    waiting_.remove(*refused);
    transfer.stripes.remove_if([&](const Stripe& stripe) { return &stripe == refused; });
}

void Striping::on_stripe_done(LinkOp& op)
{
    Transfer& transfer = *static_cast<Stripe&>(op).transfer;
    posted_--;
    transfer.stripes.remove_if([&](const Stripe& stripe) { return &stripe == &op; });
    if (transfer.type == LinkOp::Type::bulk_receive && transfer.stripes.empty()) {
        transfer.has_arrived = true;
        stream_.send(*transfer.peer, Kind::bulk_ack, as_packet(transfer.tag));
    }
    complete_if_done(transfer);
}

void Striping::on_bulk_ack(Peer& from, Packet packet)
{
    const auto entry = sends_.extract({from.id, payload_as<link::BulkTag>(packet)});
    if (!entry || entry.mapped()->owner == nullptr) {
        fail("a peer referred to a transfer that is not under way");
    }
    entry.mapped()->has_arrived = true;
    complete_if_done(*entry.mapped());
}

void Striping::complete_if_done(Transfer& transfer)
{
    if (transfer.has_arrived && transfer.stripes.empty()) {
        void* const owner = transfer.owner;
        const Bytes size = std::ssize(transfer.memory);
        bulk_.count_in_flight(*transfer.peer, -1);
        transfers_.erase(transfer.self);
        client_.on_bulk_done(owner, size);
    }
}

// If a link could not be opened, the rails are halted again, and the next generation splits what is missing.
void Striping::restart()
{
    posted_ = checks_without_post_ = 0;
    while (waiting_.pop_front() != nullptr) {
    }
    for (auto next = transfers_.begin(); next != transfers_.end();) {
        Transfer& transfer = *next++;
        if (transfer.type == LinkOp::Type::bulk_send) {
            transfer.stripes.clear();
            complete_if_done(transfer);
        } else if (!rails_.is_halted()) {
            for (const Stripe& missing : std::exchange(transfer.stripes, {})) {
                split(transfer, missing.grant.offset, missing.grant.size, missing.grant.size);
            }
            for (Stripe& stripe : transfer.stripes) {
                waiting_.push_back(stripe);
            }
        }
    }
}

} // namespace moor::channel
