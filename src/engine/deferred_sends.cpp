#include "engine/deferred_sends.hpp"

#include "engine/peer.hpp"

namespace moor::engine {

void DeferredQueue::push(Transfer& send)
{
    send.stage = Transfer::Stage::deferred;
    send.is_in_deferred_queue = true;
    sends_.emplace_hint(sends_.end(), send.request_id, &send);
    unsent_.push(send);
}

void DeferredQueue::remove(Transfer& send)
{
    if (send.stage == Transfer::Stage::deferred) {
        unsent_.remove(send);
    }
    sends_.erase(send.request_id);
    send.is_in_deferred_queue = false;
}

DeferredQueue* DeferredSends::find(PeerId to, const Source& source)
{
    const auto found = queues_.find({to, source});
    return found != queues_.end() ? &found->second : nullptr;
}

DeferredQueue& DeferredSends::add(PeerId to, const Source& source)
{
    return queues_.try_emplace({to, source}, source).first->second;
}

void DeferredSends::erase(PeerId to, const DeferredQueue& queue)
{
    queues_.erase({to, queue.source()});
}

void DeferredSends::remove(Transfer& send)
{
    queues_.at({send.peer->id, Source::of(send.envelope)}).remove(send);
}

} // namespace moor::engine
