#include "comm/async_messages.hpp"

namespace moor::comm {

struct AsyncMessages::Message : engine::Transfer {
    AsyncMessages* owner = nullptr;
    Ref<const datatype::Layout> layout;
    std::vector<std::byte> copy;
    Callback callback;
};

AsyncMessages::Message& AsyncMessages::new_message(const datatype::Buffer& buffer, Callback callback)
{
    auto* message = new Message;
    message->is_internal = true;
    message->owner = this;
    message->layout = buffer.layout;
    message->callback = std::move(callback);
    message->on_done = [](engine::Request& request) {
        const std::unique_ptr<Message> done(static_cast<Message*>(&request));
        done->owner->pending_--;
        if (done->callback) {
            done->callback(done->status.size);
        }
    };
    pending_++;
    return *message;
}

void AsyncMessages::send_copy(Rank to, int tag, std::span<const std::byte> bytes)
{
    const engine::Envelope header = envelope(comm_.rank(), tag);
    if (engine().try_send(comm_.peer(to), header, datatype::plain_bytes(bytes.data(), std::ssize(bytes)))) {
        return;
    }
    pending_copies_++;
    Message& message = new_message({}, [this](Bytes) { pending_copies_--; });
    message.copy.assign(bytes.begin(), bytes.end());
    engine().start_send(message, comm_.peer(to), header,
                        datatype::plain_bytes(message.copy.data(), std::ssize(bytes)));
}

void AsyncMessages::notify(const std::vector<Rank>& ranks, int tag)
{
    long waiting = 0;
    for (const Rank to : ranks) {
        if (!engine().try_send(comm_.peer(to), envelope(comm_.rank(), tag), {})) {
            waiting++;
            send(to, tag, {}, [&waiting](Bytes) { waiting--; });
        }
    }
    engine().wait_until([&] { return waiting == 0; });
}

void AsyncMessages::send(Rank to, int tag, const datatype::Buffer& buffer, Callback callback)
{
    engine().start_send(new_message(buffer, std::move(callback)), comm_.peer(to), envelope(comm_.rank(), tag),
                        buffer);
}

void AsyncMessages::receive(Rank from, int tag, const datatype::Buffer& buffer, Callback callback)
{
    engine().start_receive(new_message(buffer, std::move(callback)), envelope(from, tag), buffer);
}

template <class Op>
bool AsyncMessages::try_rma(Rank target, const Op& op, Callback callback)
{
    Message& message = new_message({}, std::move(callback));
    if (engine().try_rma(message, comm_.peer(target), op)) {
        return true;
    }
    pending_--;
    delete &message;
    return false;
}

template bool AsyncMessages::try_rma(Rank, const engine::RmaOp&, Callback);
template bool AsyncMessages::try_rma(Rank, const engine::AtomicOp&, Callback);

} // namespace moor::comm
