#include "channel/bulk_receiver.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

using link::PostResult;

// Enough to keep the rails busy. More would only pin memory, and delay the packets behind them.
constexpr int max_reads_per_peer = 16;

constexpr Bytes bounce_buffer_size = 128 * KiB;
constexpr int bounce_buffers = 8;

std::uint32_t rails_with_valid_keys(const Peer& from, const Offer& offer)
{
    return offer.generation == from.stream.generation() ? offer.rails & from.stream.route().bulk_rails : 0;
}

} // namespace

BulkReceiver::~BulkReceiver()
{
    while (Stripe* stripe = posted_.first()) {
        on_stripe_failed(*stripe); // which blocks its receive
    }
    while (PeerState* state = blocked_peers_.pop_front()) {
        while (Receive* receive = state->blocked_.pop_front()) {
            receives_.destroy(receive);
        }
    }
}

void BulkReceiver::start(Peer& from, Packet offer, Bytes size, std::optional<std::byte*> memory, void* owner,
                         link::OptionalGpu gpu)
{
    Receive& receive = *receives_.create();
    receive.peer = &from;
    receive.owner = owner;
    receive.memory = memory;
    receive.gpu = gpu;
    receive.size = size;
    receive.offer = trimmed_payload_as<Offer>(offer);
    receive.fin.offer = receive.offer.id;
    receive.next_rail = from.stream.route().rail;
    receive.max_stripe = memory ? size : bounce_buffer_size;

    Stripe& whole = *stripes_.create();
    whole.size = size;
    receive.missing.push_back(whole);
    bulk_.count_in_flight(from, 1);
    advance_or_block(receive);
}

bool BulkReceiver::is_sent_ahead(const Receive& receive)
{
    return receive.offer.ahead_size != 0 && receive.offer.generation == receive.peer->stream.generation();
}

std::uint32_t BulkReceiver::readable_rails(const Receive& receive)
{
    return rails_with_valid_keys(*receive.peer, receive.offer);
}

bool BulkReceiver::is_readable(const Peer& from, Packet offer)
{
    return rails_with_valid_keys(from, trimmed_payload_as<Offer>(offer)) != 0;
}

std::uint32_t BulkReceiver::rails_for(const Receive& receive)
{
    const std::uint32_t readable = readable_rails(receive);
    return readable != 0 ? readable : receive.peer->stream.route().bulk_rails;
}

// The same message is always cut in the same places, so that a registration cache finds its stripes.
Bytes BulkReceiver::stripe_size(const Receive& receive)
{
    const Bytes count = stripe_width(receive.size, rails_for(receive));
    return std::min((receive.size + count - 1) / count, receive.max_stripe);
}

void BulkReceiver::advance_or_block(Receive& receive)
{
    if (!receive.peer->bulk_receives.blocked_.empty() || !try_advance(receive)) {
        block(receive);
    }
}

void BulkReceiver::block(Receive& receive)
{
    PeerState& state = receive.peer->bulk_receives;
    state.blocked_.push_back(receive);
    if (!state.is_linked()) {
        blocked_peers_.push_back(state);
    }
}

bool BulkReceiver::retry()
{
    bool any = false;
    for (PeerState* state = blocked_peers_.first(); state != nullptr;) {
        while (Receive* receive = state->blocked_.pop_front()) {
            if (!try_advance(*receive)) {
                state->blocked_.push_front(*receive);
                break;
            }
            any = true;
        }
        PeerState* next = blocked_peers_.after(*state);
        if (state->blocked_.empty()) {
            state->unlink();
        }
        state = next;
    }
    return any;
}

// False if it must be called again after a poll. Otherwise the receive has a stripe in flight, or has ended.
bool BulkReceiver::try_advance(Receive& receive)
{
    if (!receive.peer->stream.is_open()) {
        return false;
    }
    if (is_sent_ahead(receive)) {
        return try_post_ahead(receive);
    }
    if (receive.owner == nullptr) {
        finish(receive);
        return true;
    }

    // A sender may be able to register only one stripe at a time on each rail, and would copy the others.
    const int depth =
        readable_rails(receive) != 0 ? max_reads_per_peer : stripe_width(receive.size, rails_for(receive));
    while (!receive.missing.empty() && receive.stripes_in_flight < depth) {
        const PostResult result = post_on_any_rail(receive);
        if (result == PostResult::retry) {
            return false;
        }
        if (result == PostResult::posted) {
            continue;
        }
        if (receive.stripes_in_flight != 0) {
            break; // their memory will come back
        }
        const Bytes refused = stripe_size(receive);
        if (refused <= min_stripe) {
            finish(receive);
            break;
        }
        receive.max_stripe = std::max(refused / 4, min_stripe);
    }
    return true;
}

// What the posted receives hold in `whole_message`.
Bytes BulkReceiver::temporary_bytes()
{
    Bytes total = 0;
    for (const Stripe* stripe = posted_.first(); stripe != nullptr; stripe = posted_.after(*stripe)) {
        total += stripe->receive->whole_message != nullptr ? stripe->receive->offer.ahead_size : 0;
    }
    return total;
}

// It never posts a receive that is too short, since providers report truncation as a failure. These links
// register nothing, so they refuse only while their queue is full.
bool BulkReceiver::try_post_ahead(Receive& receive)
{
    const Offer& offer = receive.offer;
    if (offer.ahead_rail >= rails_.size() || !receive.peer->stream.route().has(offer.ahead_rail) ||
        offer.ahead_size < receive.size || offer.ahead_size > max_sent_ahead || receive.gpu) {
        fail("a peer sent bytes that were not asked for");
    }
    if ((!receive.memory || receive.size != offer.ahead_size) && receive.whole_message == nullptr) {
        if (temporary_bytes() + offer.ahead_size > max_sent_ahead) {
            return false;
        }
        receive.whole_message = std::make_unique_for_overwrite<std::byte[]>(offer.ahead_size);
    }
    const std::span into(receive.whole_message ? receive.whole_message.get() : *receive.memory,
                         offer.ahead_size);
    Stripe& stripe = *receive.missing.first();
    stripe.peer = receive.peer;
    stripe.type = LinkOp::Type::bulk_receive;
    stripe.receive = &receive;
    stripe.rail = offer.ahead_rail;
    const auto post_receive = [&](link::Link& link) {
        return link.receive_bulk(stripe.peer->id, offer.ahead_tag, into, static_cast<LinkOp*>(&stripe));
    };
    if (!rails_.try_post(offer.ahead_rail, post_receive)) {
        return false;
    }
    posted_.push_back(*receive.missing.pop_front());
    receive.stripes_in_flight++;
    return true;
}

PostResult BulkReceiver::post_on_any_rail(Receive& receive)
{
    const std::uint32_t rails = rails_for(receive);
    bool may_retry = false;
    for (int left = std::popcount(rails); left > 0; left--) {
        const std::uint32_t rail = rail_from(receive.next_rail, rails);
        receive.next_rail = rail + 1;
        const PostResult result = post(receive, rail);
        if (result == PostResult::posted) {
            return result;
        }
        may_retry |= result == PostResult::retry;
    }
    return may_retry ? PostResult::retry : PostResult::refused;
}

PostResult BulkReceiver::post(Receive& receive, std::uint32_t rail)
{
    Stripe& rest = *receive.missing.first();
    Stripe& stripe = *stripes_.create();
    stripe.peer = receive.peer;
    stripe.receive = &receive;
    stripe.offset = rest.offset;
    stripe.size = std::min({rest.size, stripe_size(receive), rails_[rail]->max_bulk()});
    stripe.rail = rail;

    const PostResult result = readable_rails(receive) != 0 ? post_read(stripe) : post_tagged(stripe);
    if (result != PostResult::posted) {
        release_bounce_buffer(stripe);
        stripes_.destroy(&stripe);
        return result;
    }
    posted_.push_back(stripe);
    receive.stripes_in_flight++;
    rest.offset += stripe.size;
    rest.size -= stripe.size;
    if (rest.size == 0) {
        stripes_.destroy(receive.missing.pop_front());
    }
    return result;
}

PostResult BulkReceiver::post_read(Stripe& stripe)
{
    const Receive& receive = *stripe.receive;
    PeerState& state = stripe.peer->bulk_receives;
    stripe.type = LinkOp::Type::bulk_read;
    stripe.bounce_buffer = receive.memory ? nullptr : take_bounce_buffer();
    if (state.reads_in_flight_ == max_reads_per_peer ||
        (!receive.memory && stripe.bounce_buffer == nullptr)) {
        return PostResult::retry;
    }

    const std::span into(receive.memory ? *receive.memory + stripe.offset : stripe.bounce_buffer,
                         stripe.size);
    link::RemoteAddress source = receive.offer.by_rail[stripe.rail];
    source.address += stripe.offset;
    PostResult result = PostResult::retry;
    const auto read = [&](link::Link& link) {
        result = link.read_bulk(stripe.peer->id, source, into, receive.gpu, static_cast<LinkOp*>(&stripe));
        return result == PostResult::posted;
    };
    state.reads_in_flight_ += rails_.try_post(stripe.rail, read) ? 1 : 0;
    return result;
}

// Bounce buffers are only for reads. If the sender has to take part anyway, packets serve as well.
PostResult BulkReceiver::post_tagged(Stripe& stripe)
{
    const Receive& receive = *stripe.receive;
    Peer& from = *stripe.peer;
    const auto tag = link::BulkTag(next_tag_++ % ahead_tag_bit);
    stripe.type = LinkOp::Type::bulk_receive;
    const auto post_receive = [&](link::Link& link) {
        const std::span into(*receive.memory + stripe.offset, stripe.size);
        return link.receive_bulk(from.id, tag, into, static_cast<LinkOp*>(&stripe));
    };
    const bool is_host_to_host = receive.memory && !receive.gpu && receive.offer.is_in_gpu == 0;
    if (!is_host_to_host || !rails_.try_post(stripe.rail, post_receive)) {
        return PostResult::refused;
    }
    const StripeRequest request = {.offer = receive.offer.id,
                                   .tag = tag,
                                   .offset = stripe.offset,
                                   .size = stripe.size,
                                   .generation = from.stream.generation(),
                                   .rail = stripe.rail};
    stream_.send(from, Kind::stripe_request, as_packet(request));
    return PostResult::posted;
}

// For a stripe that its link no longer has.
void BulkReceiver::take_back(Stripe& stripe)
{
    posted_.remove(stripe);
    stripe.receive->stripes_in_flight--;
    stripe.peer->bulk_receives.reads_in_flight_ -= stripe.type == LinkOp::Type::bulk_read ? 1 : 0;
    release_bounce_buffer(stripe);
}

void BulkReceiver::on_stripe_done(LinkOp& op)
{
    auto& stripe = static_cast<Stripe&>(op);
    Receive& receive = *stripe.receive;
    if (stripe.type == LinkOp::Type::bulk_read) {
        receive.fin.by_rail[stripe.rail] += stripe.size;
        receive.rails_read |= 1U << stripe.rail;
    }
    const std::byte* bounced = is_sent_ahead(receive) ? receive.whole_message.get() : stripe.bounce_buffer;
    if (bounced != nullptr && receive.owner != nullptr) {
        client_.on_bulk_data(receive.owner, stripe.offset, Packet(bounced, stripe.size));
    }
    take_back(stripe);
    stripes_.destroy(&stripe);

    if (!receive.missing.empty()) {
        if (!receive.is_linked()) {
            advance_or_block(receive);
        }
    } else if (receive.stripes_in_flight == 0) {
        if (receive.owner != nullptr) {
            stream_.send(*receive.peer, Kind::bulk_fin, trim_to_rails(receive.fin, receive.rails_read));
        }
        finish(receive);
    }
}

void BulkReceiver::finish(Receive& receive)
{
    Bytes arrived = receive.size;
    while (Stripe* stripe = receive.missing.pop_front()) {
        arrived = std::min(arrived, stripe->offset);
        stripes_.destroy(stripe);
    }
    void* const owner = receive.owner;
    bulk_.count_in_flight(*receive.peer, -1);
    receives_.destroy(&receive);
    if (owner != nullptr) {
        client_.on_bulk_done(owner, arrived);
    }
}

void BulkReceiver::on_stripe_failed(LinkOp& op)
{
    auto& stripe = static_cast<Stripe&>(op);
    Receive& receive = *stripe.receive;
    take_back(stripe);
    receive.missing.push_front(stripe);
    if (!receive.is_linked()) {
        block(receive);
    }
}

void BulkReceiver::on_closed(std::size_t rail)
{
    for (Stripe* next = posted_.first(); next != nullptr;) {
        Stripe& stripe = *std::exchange(next, posted_.after(*next));
        if (stripe.rail == rail) {
            on_stripe_failed(stripe);
        }
    }
}

// Null if all are in use.
std::byte* BulkReceiver::take_bounce_buffer()
{
    if (bounce_memory_.data() == nullptr) {
        bounce_memory_ = os::Mapping::anonymous(bounce_buffers * bounce_buffer_size);
        for (int index = 0; index < bounce_buffers; index++) {
            free_bounce_buffers_.push_back(bounce_memory_.data() + index * bounce_buffer_size);
        }
    }
    if (free_bounce_buffers_.empty()) {
        return nullptr;
    }
    std::byte* buffer = free_bounce_buffers_.back();
    free_bounce_buffers_.pop_back();
    return buffer;
}

void BulkReceiver::release_bounce_buffer(Stripe& stripe)
{
    if (stripe.bounce_buffer != nullptr) {
        free_bounce_buffers_.push_back(std::exchange(stripe.bounce_buffer, nullptr));
    }
}

} // namespace moor::channel
