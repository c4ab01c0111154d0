// Engine: probing for, and receiving, messages that came before their receives.
#include "engine/eager.hpp"
#include "engine/engine.hpp"

namespace moor::engine {

void Engine::receive_unexpected(Transfer& receive, UnexpectedMessage& message)
{
    const channel::Packet data = message.enclosed();
    if (message.is_eager()) {
        deliver_eager(requests_, receive, message.envelope, data);
    } else {
        rendezvous_.accept(receive, message, data, Arrival::earlier);
    }
    flow_receiver_.discard(message);
}

void Engine::start_receive(Transfer& receive, UnexpectedMessage& message, const datatype::Buffer& buffer)
{
    require_network();
    receive.done = false;
    receive.buffer = buffer;
    receive_unexpected(receive, message);
}

std::optional<Status> Engine::probe(const Envelope& pattern)
{
    const UnexpectedMessage* message = matcher_.find_message(pattern);
    if (message == nullptr && flow_receiver_.may_have_deferred()) [[unlikely]] {
        message = flow_receiver_.probe_deferred(pattern);
    }
    return message != nullptr ? std::optional(message->status()) : std::nullopt;
}

UnexpectedMessage* Engine::matched_probe(const Envelope& pattern)
{
    UnexpectedMessage* message = matcher_.find_message(pattern);
    if (message != nullptr) {
        matcher_.remove(*message);
    } else if (flow_receiver_.may_have_deferred()) [[unlikely]] {
        message = flow_receiver_.take_deferred(pattern);
    }
    return message;
}

} // namespace moor::engine
