// Engine: starting a send that `try_send` could not do at once, by choosing its protocol, and cancelling.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

constexpr int max_polls_for_rts = 8;

} // namespace

void Engine::start_send(Transfer& send, PeerId to, const Envelope& envelope, const datatype::Buffer& buffer,
                        SendMode mode)
{
    Peer& peer = peer_of(to);
    if (peer.credit.is_spent()) {
        poll_channel();
        peer.credit.renew();
    }

    send.done = false;
    send.status = {};
    send.stage = Transfer::Stage::queued;
    send.mode = mode;
    send.envelope = envelope;
    send.buffer = buffer;
    send.peer = &peer;
    send.request_id = 0;
    send.moved_size = 0;
    if (peer.backlog.empty() && try_start(send)) {
        return;
    }
    channel_.queue(peer, send);

    // Once it has left the backlog, a large message may need no further call. Often a poll makes room.
    int polls_left = Rendezvous::is_bulk(send) ? max_polls_for_rts : 0;
    while (polls_left-- > 0 && poll_channel() && send.is_queued()) {
    }
}

channel::SendResult Engine::send_pending(channel::Peer& to, channel::PendingSend& item)
{
    Peer& peer = static_cast<Peer&>(to);
    if (static_cast<BacklogItem&>(item).is_deferred_queue) {
        return flow_sender_.release(peer, static_cast<DeferredQueue&>(item),
                                    [this](Transfer& send) { return try_send_first_packet(send); });
    }
    auto& send = static_cast<Transfer&>(item);
    if (send.stage != Transfer::Stage::queued) {
        return rendezvous_.send_data(send);
    }
    return !peer.credit.must_poll_first() && try_start(send) ? channel::SendResult::done
                                                             : channel::SendResult::retry;
}

bool Engine::try_start(Transfer& send)
{
    const bool may_defer = send.peer->credit.is_paused() || !deferred_.empty();
    return (may_defer && flow_sender_.try_defer(send)) || try_send_first_packet(send);
}

bool Engine::try_send_first_packet(Transfer& send)
{
    Peer& to = *send.peer;
    const auto fits_after = [&](std::size_t header) {
        const Bytes size = Bytes(header) + send.buffer.size;
        return !to.credit.is_paused() && send.offer == channel::OfferId::none && size <= to.max_packet &&
               (size <= to.max_copied || channel_.accepts_long_packet(to));
    };
    if (send.mode != SendMode::standard || !fits_after(sizeof(Envelope))) {
        if (send.mode == SendMode::standard && long_eager_.suits(send)) {
            return long_eager_.try_send(send);
        }
        return rendezvous_.try_send_rts(send, fits_after(sizeof(protocol::Rts)) ? send.buffer.size : 0);
    }
    if (Bytes{sizeof(Envelope)} + send.buffer.size > to.max_copied && send.buffer.is_plain() &&
        !to.disconnect.is_closed()) {
        return try_send_zcopy(send);
    }
    if (!try_send_eager(to, send.envelope, send.buffer)) {
        return false;
    }
    requests_.complete(send);
    return true;
}

[[gnu::flatten]] bool Engine::try_send_remote(Peer& to, Envelope envelope, datatype::Buffer buffer)
{
    const std::uint32_t slot = to.sent_envelopes.find(envelope);
    const auto fill = [&](std::byte* room) { write_eager(room, envelope.tag, buffer); };
    const Bytes size = Bytes{sizeof envelope.tag} + buffer.size;
    if (!(slot != EnvelopeSlots::count ? channel_.try_send_remote(to, protocol::eager_short(slot), size, fill)
                                       : try_send_and_bind(to, envelope, buffer))) {
        return false;
    }
    to.credit.charge_eager(buffer.size);
    return true;
}

bool Engine::try_send_and_bind(Peer& to, const Envelope& envelope, const datatype::Buffer& buffer)
{
    const auto fill = [&](std::byte* room) { write_eager(room, envelope, buffer); };
    if (!channel_.try_send_remote(to, protocol::eager_bind, Bytes{sizeof envelope} + buffer.size, fill)) {
        return false;
    }
    if (!to.disconnect.is_closed()) { // or else the channel has dropped the packet
        to.sent_envelopes.bind(envelope);
    }
    return true;
}

// An eager packet whose data the link reads in place.
bool Engine::try_send_zcopy(Transfer& send)
{
    const std::span data(send.buffer.address, send.buffer.size);
    requests_.assign_id(send); // first, so that `check_buffers` finds the send if the link fails
    if (!channel_.try_send_zcopy(*send.peer, protocol::eager, channel::as_packet(send.envelope), data,
                                 &send)) {
        return false;
    }
    send.stage = Transfer::Stage::sending_bulk;
    send.peer->credit.charge_eager(send.buffer.size);
    return true;
}

void Engine::cancel(Transfer& transfer)
{
    require_network();
    switch (transfer.stage) {
    case Transfer::Stage::posted:
        matcher_.remove_receive(transfer);
        transfer.request_id = 0;
        break;
    case Transfer::Stage::queued:
        transfer.dequeue();
        break;
    case Transfer::Stage::deferred:
        break;
    case Transfer::Stage::rts_sent:
        rendezvous_.send_cancel(transfer);
        return;
    default:
        return; // too late
    }
    transfer.status = {.outcome = Outcome::cancelled};
    rendezvous_.complete(transfer);
}

} // namespace moor::engine
