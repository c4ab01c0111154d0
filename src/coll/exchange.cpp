#include "coll/exchange.hpp"

#include "comm/subcontext.hpp"
#include "engine/engine.hpp"

namespace moor::coll {
namespace {

// An envelope's source is a rank in the sender's own group. Messages from the local group and from the remote
// group therefore need different subcontexts.
engine::Context context_for(const comm::Comm& comm, Rank other)
{
    return comm::with_subcontext(comm.context(), other >= 0 ? comm::Subcontext::collective
                                                            : comm::Subcontext::inter_collective);
}

} // namespace

// Messages are reused from a free list without being constructed again.
struct Exchange::Message : engine::Transfer {
    Message* next = nullptr;
    Exchange* exchange = nullptr;
    bool is_receive = false;
    Fit fit = Fit::exact;
    Rank sender = 0;
    Bytes* sent = nullptr;
};

constinit FreeList<Exchange::Message> Exchange::free_messages_;

inline Exchange::Message& Exchange::add_message()
{
    if (free_messages_.empty()) [[unlikely]] {
        free_messages_.push(*new Message);
    }
    Message* message = &free_messages_.pop();
    (pending_++ == 0 ? oldest_ : newest_->next) = message;
    newest_ = message;
    return *message;
}

[[gnu::flatten]] void Exchange::send(Rank to, const Buffer& data)
{
    const PeerId peer = to >= 0 ? comm_.local_group()->peer(to) : comm_.peer(in_remote_group(to));
    const engine::Envelope envelope = {context_for(comm_, to), comm_.rank(), tag_};
    if (!comm_.engine().try_send(peer, envelope, data)) {
        Message& message = add_message();
        message.is_receive = false;
        message.is_blocking = is_blocking_;
        comm_.engine().start_send(message, peer, envelope, data);
    }
}

void Exchange::receive(Rank from, const Buffer& data, Fit fit, Bytes* sent)
{
    Message& message = add_message();
    message.is_receive = true;
    message.fit = fit;
    message.sender = from;
    message.sent = sent;
    comm_.engine().start_receive(
        message, {context_for(comm_, from), from >= 0 ? from : in_remote_group(from), tag_}, data);
}

void Exchange::sendrecv(Rank with, const Buffer& ours, const Buffer& theirs)
{
    std::optional<Bytes> sent;
    if (is_blocking_ && !has_failed()) [[likely]] {
        sent = comm_.engine().try_pair_exchange(comm_.local_group()->peer(with),
                                                {context_for(comm_, with), with, tag_}, ours, theirs);
    }
    if (!sent) {
        forward(with, ours);
        receive(with, theirs);
    } else if (*sent != theirs.size) [[unlikely]] {
        record_mismatch({with, *sent, theirs.size});
    }
}

void Exchange::copy(const Buffer& to, const Buffer& from, Fit fit)
{
    if (from.size > to.size || (from.size < to.size && fit == Fit::exact)) [[unlikely]] {
        record_mismatch({comm_.rank(), from.size, to.size});
    }
    const Bytes size = std::min(from.size, to.size);
    if (!to.is_plain() || !from.is_plain()) [[unlikely]] {
        datatype::copy(to, from, size);
    } else if (to.address != from.address) {
        copy_bytes(to.address, from.address, size);
    }
}

void Exchange::record_mismatch(const Mismatch& mismatch)
{
    if (!mismatch_) {
        mismatch_ = mismatch;
    }
}

// Completes the oldest messages until at most `limit` are outstanding. Returns false if a nonblocking
// exchange would have to wait for that.
bool Exchange::complete_oldest(int limit)
{
    for (; pending_ > limit; pending_--) {
        Message& message = *oldest_;
        if (!message.done) {
            if (!is_blocking_) {
                return false;
            }
            comm_.engine().wait(message);
        }
        if (message.is_receive) {
            const Bytes sent = message.status.sent_size;
            const Bytes capacity = message.buffer.size;
            if (sent != capacity && (sent > capacity || message.fit == Fit::exact)) [[unlikely]] {
                record_mismatch({message.sender, sent, capacity});
            }
            if (message.sent != nullptr) {
                *message.sent = sent;
            }
        }
        oldest_ = message.next;
        free_messages_.push(message);
    }
    return true;
}

void Exchange::suspend(Task::Frame frame, int limit)
{
    waiting_ = frame;
    waiting_limit_ = limit;
    oldest_->exchange = this;
    oldest_->is_internal = is_internal_;
    oldest_->on_done = on_oldest_done;
}

void Exchange::on_oldest_done(engine::Request& request)
{
    request.on_done = nullptr;
    Exchange& exchange = *static_cast<Message&>(request).exchange;
    if (exchange.complete_oldest(exchange.waiting_limit_)) {
        Task::resume(exchange.waiting_);
    } else {
        exchange.suspend(exchange.waiting_, exchange.waiting_limit_);
    }
}

} // namespace moor::coll
