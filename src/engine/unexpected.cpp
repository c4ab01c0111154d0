// Messages that came before their receives, and the flow control that bounds them.
#include "engine/engine.hpp"

namespace moor::engine {

void Engine::store(const UnexpectedMessage& header, channel::Packet data)
{
    auto* message = new (::operator new(sizeof(UnexpectedMessage) + data.size())) UnexpectedMessage(header);
    copy_bytes(message->data(), data.data(), std::ssize(data));
    matcher_.store(*message);

    unexpected_bytes_ += message_overhead + std::ssize(data);
    channel::Peer& sender = *message->peer;
    if (unexpected_bytes_ > tuning_.unexpected_limit && !sender.credit.paused_by_us) {
        paused_.push_back(&sender);
        set_pause(sender, true);
    }
}

void Engine::set_pause(channel::Peer& sender, bool is_paused)
{
    sender.credit.paused_by_us = is_paused;
    const protocol::Flow flow = {++flow_changes_, is_paused ? 1U : 0U};
    channel_.send_ahead(sender, protocol::flow, std::as_bytes(std::span(&flow, 1)));
}

void Engine::discard(UnexpectedMessage& message)
{
    unexpected_bytes_ -= message_overhead + (message.has_data ? message.size : 0);
    ::operator delete(&message);
    resume_if_relieved();
}

void Engine::resume_if_relieved()
{
    if (paused_.empty() || unexpected_bytes_ > tuning_.unexpected_limit / 2) {
        return;
    }
    for (channel::Peer* sender : std::exchange(paused_, {})) {
        has_parted(*sender) ? paused_.push_back(sender) : set_pause(*sender, false);
    }
    std::erase_if(holders_, [](const auto& entry) { return !entry.second.peer->credit.paused_by_us; });
}

// Such a peer may have exited, so nothing may be sent to it.
bool Engine::has_parted(const channel::Peer& peer) const
{
    return channel_.is_foreign(peer.id) && !peer.is_local() && !peer.parting.has_heard;
}

void Engine::receive_stored(Transfer& receive, UnexpectedMessage& message)
{
    accept(receive, message, channel::Packet(message.data(), message.has_data ? message.size : 0),
           Arrival::earlier);
    discard(message);
}

void Engine::start_receive(Transfer& receive, UnexpectedMessage& claimed, const datatype::Buffer& buffer)
{
    require_unsevered();
    receive.done = false;
    receive.buffer = buffer;
    receive_stored(receive, claimed);
}

std::optional<Status> Engine::probe(const Envelope& pattern)
{
    const UnexpectedMessage* message = matcher_.find_message(pattern);
    if (message == nullptr && may_be_withheld()) [[unlikely]] {
        message = seek(pattern);
    }
    return message != nullptr ? std::optional(message->status()) : std::nullopt;
}

UnexpectedMessage* Engine::matched_probe(const Envelope& pattern)
{
    UnexpectedMessage* message = matcher_.find_message(pattern);
    if (message != nullptr) {
        matcher_.remove(*message);
    } else if (may_be_withheld()) [[unlikely]] {
        message = take_ahead(seek(pattern)).release();
        unexpected_bytes_ += message != nullptr ? message_overhead : 0;
    }
    return message;
}

void Engine::discard_all()
{
    paused_.clear();
    while (UnexpectedMessage* message = matcher_.oldest_message()) {
        matcher_.remove(*message);
        discard(*message);
    }
    while (take_ahead(ahead_.oldest_message()) != nullptr) {
    }
    holders_.clear();
}

} // namespace moor::engine
