// The sender's half of flow control; see flow_control.hpp.
#include "engine/flow_control.hpp"

#include <cstring>

namespace moor::engine {

void FlowSender::on_flow(Peer& from, const protocol::Flow& flow)
{
    if (!from.credit.update(flow)) {
        return;
    }
    deferred_.filter(from.id, [&](DeferredQueue& queue) {
        queue.clear_queries();
        if (queue.is_queued()) {
            queue.dequeue();
        }
        if (queue.oldest() == nullptr) {
            return false;
        }
        if (from.credit.is_paused()) {
            announce(from, queue, true);
        } else {
            channel_.queue(from, queue);
        }
        return true;
    });
}

void FlowSender::announce(Peer& to, const DeferredQueue& queue, bool is_renewed)
{
    const protocol::Deferring notice = {queue.source().with_tag(any_tag), is_renewed ? 1U : 0U};
    channel_.send(to, protocol::deferring, channel::as_packet(notice));
}

// While a queue exists, even after the pause, new sends join it, so that they stay in order.
bool FlowSender::try_defer(Transfer& send)
{
    Peer& to = *send.peer;
    const Source source = Source::of(send.envelope);
    DeferredQueue* queue = deferred_.find(to.id, source);
    if (queue == nullptr) {
        if (!to.credit.is_paused() || to.credit.rts_in_pause() < max_rts_in_pause_) {
            return false;
        }
        queue = &deferred_.add(to.id, source);
        announce(to, *queue, false);
    }

    requests_.assign_id(send);
    queue->push(send);
    if (queue->take_query(any_tag)) {
        release_oldest(*queue);
    } else if (queue->take_query(send.envelope.tag)) {
        send_rts(*queue, send, protocol::rts_ahead);
    }
    return true;
}

void FlowSender::on_tag_query(Peer& from, const Envelope& query)
{
    DeferredQueue* queue = deferred_.find(from.id, Source::of(query));
    if (queue == nullptr || !from.credit.is_paused()) {
        return; // the end of the pause has overtaken this query
    }
    if (query.tag == any_tag && queue->oldest() != nullptr) {
        release_oldest(*queue);
    } else if (Transfer* send = queue->oldest_unsent(query)) {
        send_rts(*queue, *send, protocol::rts_ahead);
    } else {
        queue->add_query(query.tag);
    }
}

void FlowSender::send_rts(DeferredQueue& queue, Transfer& send, channel::Kind kind)
{
    queue.on_sent(send);
    rendezvous_.send_rts(send, kind);
}

void FlowSender::release_oldest(DeferredQueue& queue)
{
    Transfer& oldest = *queue.oldest();
    if (oldest.stage == Transfer::Stage::deferred) {
        send_rts(queue, oldest, protocol::rts);
    }
    channel_.send(*oldest.peer, protocol::in_order, channel::as_packet(Rendezvous::rts_for(oldest)));
    queue.remove(oldest);
}

bool FlowSender::try_send_in_order(const Transfer& send)
{
    const protocol::Rts rts = Rendezvous::rts_for(send);
    return channel_.try_send(*send.peer, protocol::in_order, sizeof rts,
                             [&](std::byte* room) { std::memcpy(room, &rts, sizeof rts); });
}

} // namespace moor::engine
