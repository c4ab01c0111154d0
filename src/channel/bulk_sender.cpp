#include "channel/bulk_sender.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

#include <utility>

namespace moor::channel {
namespace {

// The fields of the tag of a message that is sent ahead, below `ahead_tag_bit`.
constexpr int tag_rank_bits = 20;
constexpr int tag_serial_bits = 22;
constexpr int tag_slot_bits = 5;

} // namespace

OfferId BulkSender::open(Peer& to, std::span<const std::byte> memory, void* owner)
{
    if (free_.empty()) {
        Send& added = sends_.emplace_back();
        added.type = LinkOp::Type::bulk_send;
        added.offer.id = OfferId(sends_.size() - 1);
        free_.push(added);
    }
    Send& send = free_.pop();
    send.peer = &to;
    send.owner = owner;
    send.memory = memory;
    send.gpu.reset();
    send.offer.is_in_gpu = 0;
    send.has_tried_exposing = send.is_closed = send.is_marked = false;

    const auto uses = static_cast<std::uint64_t>(send.offer.id) >> 32;
    send.offer.id = OfferId((uses % UINT32_MAX + 1) << 32 | index_of(send.offer.id));
    offers_++;
    return send.offer.id;
}

OfferId BulkSender::try_open_in_gpu(Peer& to, std::span<const std::byte> memory, int gpu, void* owner)
{
    Send& send = send_of(open(to, memory, owner));
    send.gpu = gpu;
    send.offer.is_in_gpu = 1;
    expose(send.offer.id, /*may_send_ahead=*/false);
    if (send.offer.rails == 0) {
        release(send);
        return OfferId::none;
    }
    return send.offer.id;
}

// It starts with the rail that the RTS takes, because only that one is known to be connected by then.
Packet BulkSender::expose(OfferId id, bool may_send_ahead)
{
    Send& send = send_of(id);
    const ReliableStream::PeerState& stream = send.peer->stream;
    if (!stream.is_suspended() &&
        (!send.has_tried_exposing || send.offer.generation != stream.generation())) {
        const Route& route = stream.route();
        revoke(send);
        send.has_tried_exposing = true;
        send.offer.generation = stream.generation();
        std::uint32_t rail = route.rail;
        for (int left = stripe_width(std::ssize(send.memory), route.bulk_rails);
             left > 0 && try_expose(send, rail); left--) {
            rail = rail_from(rail + 1, route.bulk_rails);
        }
    }
    send.offer.ahead_size = 0;
    if (may_send_ahead && can_send_ahead(send)) {
        send.offer.ahead_rail = send.peer->stream.route().rail;
        send.offer.ahead_tag = next_ahead_tag();
        send.offer.ahead_size = std::ssize(send.memory);
    }
    return trim_to_rails(send.offer, send.offer.rails);
}

// Tags are unique only within a job. A message that can be striped gains more from that. And only
// closing its link ends such a send, so after a repair it could make the next rank close its link too.
bool BulkSender::can_send_ahead(const Send& send) const
{
    const Route& route = send.peer->stream.route();
    const Bytes size = std::ssize(send.memory);
    return !send.gpu && send.peer->is_settled && send.peer->stream.is_open() &&
           rails_[route.rail]->takes_unexpected_bulk() && send.offer.rails == 0 &&
           ahead_slots_ != UINT32_MAX && !peers_.is_foreign(*send.peer) && rank_ >> tag_rank_bits == 0 &&
           size <= std::min(max_sent_ahead, rails_[route.rail]->max_bulk()) &&
           stripe_width(size, route.bulk_rails) == 1;
}

// The slot tells the tag from those of open offers, however old. The serial tells it from those of recent
// ones, whose data may still be on its way to be discarded.
link::BulkTag BulkSender::next_ahead_tag()
{
    ahead_serial_ = (ahead_serial_ + 1) % (1U << tag_serial_bits);
    const std::uint64_t rank_and_serial =
        static_cast<std::uint64_t>(rank_) << tag_serial_bits | ahead_serial_;
    const std::uint64_t fields = rank_and_serial << tag_slot_bits | std::countr_one(ahead_slots_);
    return link::BulkTag(ahead_tag_bit | (fields ^ peers_.jobs().own_job().token) % ahead_tag_bit);
}

void BulkSender::on_offer_sent(OfferId id)
{
    Send& send = send_of(id);
    const Offer& offer = send.offer;
    if (offer.ahead_size != 0 && try_post(send, offer.ahead_rail, offer.ahead_tag, send.memory)) {
        send.ahead_slot = 1U << std::countr_one(ahead_slots_);
        ahead_slots_ |= send.ahead_slot;
        send.is_ahead_in_flight = true;
    }
}

bool BulkSender::try_post(Send& send, std::uint32_t rail, link::BulkTag tag,
                          std::span<const std::byte> stripe)
{
    const auto post = [&](link::Link& link) {
        link.send_bulk(send.peer->id, tag, stripe, static_cast<LinkOp*>(&send));
        return true;
    };
    if (!rails_.try_post(rail, post)) {
        return false;
    }
    send.stripes_in_flight[rail]++;
    send.busy_rails |= 1U << rail;
    traffic_.network_packets++;
    traffic_.rail_bytes[rail] += stripe.size();
    return true;
}

bool BulkSender::try_expose(Send& send, std::uint32_t rail)
{
    return rails_.try_post(rail, [&](link::Link& link) {
        const std::optional<link::Exposure> exposure = link.expose(send.memory, send.gpu);
        if (exposure) {
            send.offer.rails |= 1U << rail;
            send.offer.by_rail[rail] = exposure->start;
            send.exposures[rail] = exposure->handle;
        }
        return exposure.has_value();
    });
}

BulkSender::Send& BulkSender::find_open(OfferId id, const Peer& peer)
{
    Send* send = index_of(id) < sends_.size() ? &send_of(id) : nullptr;
    if (send == nullptr || send->offer.id != id || send->peer != &peer || send->is_closed) {
        fail("a peer referred to a transfer that is not under way");
    }
    return *send;
}

void BulkSender::on_request(Peer& from, Packet packet)
{
    const auto request = payload_as<StripeRequest>(packet);
    Send& send = find_open(request.offer, from);
    if (request.generation != from.stream.generation() || from.stream.is_suspended()) {
        return; // the receiver repeats it in the new generation
    }
    const Route& route = from.stream.route();
    const std::uint32_t rail = peers_.is_foreign(from) ? route.rail : request.rail;
    if (rail >= rails_.size() || !route.has(rail)) {
        fail("a peer asked for bytes on a rail that is not in use");
    }
    if (send.is_ahead_in_flight || send.gpu || request.offset < 0 || request.size <= 0 ||
        request.size > std::ssize(send.memory) - request.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    if (try_post(send, rail, request.tag, send.memory.subspan(request.offset, request.size))) {
        bulk_.count_in_flight(from, 1);
    }
}

void BulkSender::on_fin(Peer& from, Packet packet)
{
    const auto fin = trimmed_payload_as<BulkFin>(packet);
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        traffic_.network_packets += fin.by_rail[rail] != 0 ? 1 : 0;
        traffic_.rail_bytes[rail] += fin.by_rail[rail];
    }
    close(find_open(fin.offer, from));
}

void BulkSender::on_stripe_done(LinkOp& op)
{
    end_stripes(static_cast<Send&>(op), rails_.polled_rail(), 1);
}

// One that was sent ahead is not counted as in flight, or an unmatched message would look like a stall.
void BulkSender::end_stripes(Send& send, std::size_t rail, int count)
{
    if (!std::exchange(send.is_ahead_in_flight, false)) {
        bulk_.count_in_flight(*send.peer, -count);
    }
    if ((send.stripes_in_flight[rail] -= count) == 0) {
        send.busy_rails &= ~(1U << rail);
    }
    finish_if_done(send);
}

void BulkSender::revoke(Send& send)
{
    for (std::uint32_t rails = std::exchange(send.offer.rails, 0); rails != 0; rails &= rails - 1) {
        const int rail = std::countr_zero(rails);
        if (link::Link* link = rails_[rail]) {
            link->revoke({send.offer.by_rail[rail], send.exposures[rail]});
        }
    }
}

void BulkSender::close(Send& send)
{
    revoke(send);
    send.is_closed = true;
    if (std::exchange(send.is_ahead_in_flight, false)) { // it no longer waits for a match
        bulk_.count_in_flight(*send.peer, 1);
    }
    finish_if_done(send);
}

void BulkSender::finish_if_done(Send& send)
{
    if (send.is_closed && send.busy_rails == 0) {
        release(send);
        client_.on_bulk_done(send.owner, std::ssize(send.memory));
    }
}

void BulkSender::release(Send& send)
{
    ahead_slots_ &= ~std::exchange(send.ahead_slot, 0);
    send.peer = nullptr;
    free_.push(send);
    offers_--;
}

void BulkSender::on_closed(std::size_t rail)
{
    for (Send& send : sends_) {
        send.offer.rails &= ~(1U << rail);
        if (send.stripes_in_flight[rail] != 0) {
            end_stripes(send, rail, send.stripes_in_flight[rail]);
        }
    }
}

} // namespace moor::channel
