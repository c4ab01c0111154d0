// The sender's side of every message that cannot simply go at once.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

// A sender that never has to wait would never learn of a pause, so it polls after spending this much.
constexpr Bytes allowance_per_poll = 256 * KiB;

} // namespace

protocol::Rts Engine::offer_of(const Transfer& send)
{
    const std::byte* address = send.buffer.is_contiguous() ? send.buffer.address : nullptr;
    return {send.envelope, send.ticket, send.buffer.size, reinterpret_cast<std::uint64_t>(address)};
}

void Engine::start_send(Transfer& send, PeerId to, const Envelope& envelope, const datatype::Buffer& buffer,
                        SendMode mode)
{
    channel::Peer& peer = channel_.peer(to);
    if (peer.credit.allowance <= 0) {
        move_packets();
        peer.credit.allowance = peer.credit.paused_by_peer ? 0 : allowance_per_poll;
    }

    send.done = false;
    send.status = {};
    send.stage = Transfer::Stage::queued;
    send.mode = mode;
    send.envelope = envelope;
    send.buffer = buffer;
    send.peer = &peer;
    send.ticket = 0;
    send.moved = 0;
    if (!peer.backlog.empty() || !dispatch(send)) {
        channel_.queue(peer, send);
    }
}

bool Engine::on_room(channel::Peer& to, channel::Outgoing& item)
{
    auto& send = static_cast<Transfer&>(item);
    if (send.stage == Transfer::Stage::queued) {
        return !must_poll_first(to) && dispatch(send);
    }
    return send.stage == Transfer::Stage::emptying ? empty_hold(to, send) : send_data(send);
}

// For a backlog, which is sent at the end of a poll.
bool Engine::must_poll_first(channel::Peer& to)
{
    if (to.credit.allowance > 0 || to.credit.paused_by_peer) {
        return false;
    }
    to.credit.allowance = allowance_per_poll;
    return true;
}

bool Engine::dispatch(Transfer& send)
{
    const bool may_have_to_wait = send.peer->credit.paused_by_peer || !holds_.empty();
    return (may_have_to_wait && withhold(send)) || send_first_packet(send);
}

bool Engine::send_first_packet(Transfer& send)
{
    channel::Peer& to = *send.peer;
    const auto fits_after = [&](std::size_t header) {
        const Bytes size = Bytes(header) + send.buffer.size;
        return !to.credit.paused_by_peer && size <= to.max_packet &&
               (size <= to.max_copied || channel_.welcomes_long_packet(to));
    };
    if (send.mode == SendMode::standard && fits_after(sizeof(Envelope))) {
        if (Bytes{sizeof(Envelope)} + send.buffer.size > to.max_copied && send.buffer.is_contiguous() &&
            channel_.can_gather(to)) {
            return lend(send);
        }
        if (!send_eager(to, send.envelope, send.buffer)) {
            return false;
        }
        conclude(send);
        return true;
    }

    give_ticket(send);
    protocol::Rts offer = offer_of(send);
    const bool streams = may_stream(send);
    if (streams) {
        offer.address = 0;
    }
    const Bytes enclosed = fits_after(sizeof offer) ? send.buffer.size : 0;
    const auto fill = [&](std::byte* room) {
        std::memcpy(room, &offer, sizeof offer);
        datatype::pack(send.buffer, 0, room + sizeof offer, enclosed);
    };
    const bool pushes = enclosed != send.buffer.size && may_push(send);
    if (!channel_.try_send_ahead(to, pushes ? protocol::push : protocol::rts, Bytes{sizeof offer} + enclosed,
                                 fill)) {
        return false;
    }
    if (pushes) {
        push(send);
    }
    if (streams) {
        latest_stream_ = send.ticket;
    }
    to.credit.allowance -= enclosed + message_overhead;
    to.credit.latest_offer = send.ticket;
    to.credit.offers_in_pause += to.credit.paused_by_peer ? 1 : 0;
    send.stage = Transfer::Stage::offered;
    return true;
}

// An eager packet whose data the link reads where it lies.
bool Engine::lend(Transfer& send)
{
    const std::span data(send.buffer.address, send.buffer.size);
    give_ticket(send); // first, so that check_buffers finds it if the link fails
    if (!channel_.try_send_gathered(*send.peer, protocol::eager, std::as_bytes(std::span(&send.envelope, 1)),
                                    data, &send)) {
        return false;
    }
    send.stage = Transfer::Stage::sending_bulk;
    send.goal = send.buffer.size;
    send.peer->credit.allowance -= send.buffer.size + message_overhead;
    return true;
}

void Engine::on_ask(channel::Peer& from, const protocol::Cts& ask)
{
    Transfer& send = holder_of(ask.sender_ticket, from);
    const bool is_inside = ask.offset >= 0 && ask.size > 0 && ask.goal <= send.buffer.size &&
                           ask.offset < ask.goal && ask.size <= ask.goal - ask.offset;
    if (!is_inside || from.streams.holds(send) || (ask.wants_bulk != 0 && !send.buffer.is_contiguous())) {
        fail("a peer asked for bytes that were not offered");
    }
    send.stage = ask.wants_bulk != 0 ? Transfer::Stage::sending_bulk : Transfer::Stage::streaming;
    send.peer_ticket = ask.receiver_ticket;
    send.goal = ask.goal;
    send.next_offset = ask.offset;
    send.end_offset = ask.offset + ask.size;
    channel_.queue_stream(from, send);
}

bool Engine::send_data(Transfer& send)
{
    channel::Peer& to = *send.peer;
    if (send.stage == Transfer::Stage::sending_bulk) {
        const std::span piece(send.buffer.address + send.next_offset, send.buffer.address + send.end_offset);
        return channel_.send_bulk(to, link::BulkTag(send.peer_ticket), piece, &send);
    }

    // Whole cache lines, so that fixed-size elements rarely straddle two packets.
    const protocol::Data header = {send.peer_ticket};
    const Bytes most = (to.max_packet - Bytes{sizeof header}) / link::shm::cache_line * link::shm::cache_line;
    while (send.next_offset < send.end_offset) {
        const Bytes size = std::min(most, send.end_offset - send.next_offset);
        const auto fill = [&](std::byte* room) {
            std::memcpy(room, &header, sizeof header);
            datatype::pack(send.buffer, send.next_offset, room + sizeof header, size);
        };
        if (!channel_.try_send_ahead(to, protocol::data, Bytes{sizeof header} + size, fill)) {
            return false;
        }
        send.next_offset += size;
        send.moved += size;
    }
    if (send.moved == send.goal) {
        conclude(send);
    }
    return true;
}

void Engine::cancel(Transfer& transfer)
{
    require_unsevered();
    switch (transfer.stage) {
    case Transfer::Stage::posted:
        matcher_.withdraw(transfer);
        transfer.ticket = 0;
        break;
    case Transfer::Stage::queued:
        transfer.peer->backlog.remove(transfer);
        break;
    case Transfer::Stage::withheld:
        break;
    case Transfer::Stage::offered:
        transfer.stage = Transfer::Stage::retracting;
        tell(*transfer.peer, protocol::retract, offer_of(transfer));
        return;
    default:
        return; // too late
    }
    transfer.status = {.outcome = Outcome::cancelled};
    conclude(transfer);
}

} // namespace moor::engine
