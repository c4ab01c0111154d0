#include "channel/bulk_sender.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"
#include "channel/traffic.hpp"

#include <utility>

namespace moor::channel {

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
    send.has_tried_exposing = send.is_closed = false;

    const auto uses = static_cast<std::uint64_t>(send.offer.id) >> 32;
    send.offer.id = OfferId((uses % UINT32_MAX + 1) << 32 | index_of(send.offer.id));
    offers_++;
    return send.offer.id;
}

// It starts with the rail that the RTS takes, because only that one is known to be connected by then.
Packet BulkSender::expose(OfferId id)
{
    Send& send = send_of(id);
    if (!rails_.is_halted() && !std::exchange(send.has_tried_exposing, true)) {
        const Route& route = send.peer->stream.route();
        send.offer.generation = send.peer->stream.generation();
        std::uint32_t rail = route.rail;
        for (int left = stripe_width(std::ssize(send.memory), route.bulk_rails);
             left > 0 && try_expose(send, rail); left--) {
            rail = rail_from(rail + 1, route.bulk_rails);
        }
    }
    return trim_to_rails(send.offer, send.offer.rails);
}

bool BulkSender::try_expose(Send& send, std::uint32_t rail)
{
    return rails_.try_post(rail, [&](link::Link& link) {
        const std::optional<link::Exposure> exposure = link.expose(send.memory);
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
    if (request.generation != from.stream.generation() || rails_.is_halted()) {
        return; // the receiver repeats it in the new generation
    }
    if (request.rail >= rails_.size() || rails_[request.rail] == nullptr) {
        fail("a peer asked for bytes on a rail that is not in use");
    }
    if (request.offset < 0 || request.size <= 0 || request.size > std::ssize(send.memory) - request.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    const auto post = [&](link::Link& link) {
        LinkOp* context = &send;
        link.send_bulk(from.id, request.tag, send.memory.subspan(request.offset, request.size), context);
        return true;
    };
    if (!rails_.try_post(request.rail, post)) {
        return;
    }
    send.stripes_in_flight++;
    bulk_.count_in_flight(from, 1);
    traffic_.network_packets++;
    traffic_.rail_bytes[request.rail] += request.size;
    if (request.closes_offer != 0) {
        close(send);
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
    auto& send = static_cast<Send&>(op);
    ReliableStream::on_bulk_sent(*send.peer);
    send.stripes_in_flight--;
    bulk_.count_in_flight(*send.peer, -1);
    finish_if_done(send);
}

void BulkSender::close(Send& send)
{
    for (std::uint32_t rails = std::exchange(send.offer.rails, 0); rails != 0; rails &= rails - 1) {
        const int rail = std::countr_zero(rails);
        if (link::Link* link = rails_[rail]) {
            link->revoke({send.offer.by_rail[rail], send.exposures[rail]});
        }
    }
    send.is_closed = true;
    finish_if_done(send);
}

void BulkSender::finish_if_done(Send& send)
{
    if (send.is_closed && send.stripes_in_flight == 0) {
        send.peer = nullptr;
        free_.push(send);
        offers_--;
        client_.on_bulk_done(send.owner, std::ssize(send.memory));
    }
}

void BulkSender::restart()
{
    for (Send& send : sends_) {
        if (send.peer != nullptr) {
            send.offer.rails = 0;
            send.has_tried_exposing = false;
            bulk_.count_in_flight(*send.peer, -std::exchange(send.stripes_in_flight, 0));
            finish_if_done(send);
        }
    }
}

} // namespace moor::channel
