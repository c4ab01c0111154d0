#include "coll/exchange.hpp"

#include "engine/engine.hpp"
#include "engine/network_failure.hpp"
#include "util/log.hpp"

#include <cstdlib>

namespace moor::coll {
namespace {

// An envelope's source is a rank in the sender's own group, so the two groups' messages need a lane each.
engine::Context lane_for(const comm::Comm& team, Rank other)
{
    return team.context().subcontext(other >= 0 ? 1 : 2);
}

} // namespace

// Recycled as it is, not constructed anew.
struct Exchange::Message : engine::Transfer {
    Message* next = nullptr;
    Exchange* exchange = nullptr;
    bool is_receive = false;
    Fit fit = Fit::exact;
    Rank sender = 0;
    Bytes* sent = nullptr;
};

constinit Exchange::Message* Exchange::spare_messages_ = nullptr;

inline Exchange::Message& Exchange::add_message()
{
    if (spare_messages_ == nullptr) [[unlikely]] {
        spare_messages_ = new Message;
    }
    Message* message = std::exchange(spare_messages_, spare_messages_->next);
    (pending_++ == 0 ? oldest_ : newest_->next) = message;
    newest_ = message;
    return *message;
}

[[gnu::flatten]] void Exchange::send(Rank to, const Buffer& data)
{
    const PeerId peer = to >= 0 ? team_.local_group()->peer(to) : team_.peer(in_remote_group(to));
    const engine::Envelope envelope = {lane_for(team_, to), team_.rank(), tag_};
    if (!team_.engine().try_send(peer, envelope, data)) {
        Message& message = add_message();
        message.is_receive = false;
        message.is_blocking = is_blocking_;
        team_.engine().start_send(message, peer, envelope, data);
    }
}

void Exchange::receive(Rank from, const Buffer& data, Fit fit, Bytes* sent)
{
    Message& message = add_message();
    message.is_receive = true;
    message.fit = fit;
    message.sender = from;
    message.sent = sent;
    team_.engine().start_receive(
        message, {lane_for(team_, from), from >= 0 ? from : in_remote_group(from), tag_}, data);
}

void Exchange::swap(Rank with, const Buffer& ours, const Buffer& theirs)
{
    std::optional<Bytes> sent;
    if (is_blocking_ && !has_failed()) [[likely]] {
        sent = team_.engine().try_pair_exchange(team_.local_group()->peer(with),
                                                {lane_for(team_, with), with, tag_}, ours, theirs);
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
        record_mismatch({team_.rank(), from.size, to.size});
    }
    const Bytes size = std::min(from.size, to.size);
    if (!to.is_contiguous() || !from.is_contiguous()) [[unlikely]] {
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

// Tells whether it got down to the limit, which in a blocking exchange it always does.
bool Exchange::settle(int limit)
{
    for (; pending_ > limit; pending_--) {
        Message& message = *oldest_;
        if (!message.done) {
            if (!is_blocking_) {
                return false;
            }
            team_.engine().wait(message);
        }
        if (message.is_receive) {
            const Bytes sent = message.status.sent_size;
            const Bytes room = message.buffer.size;
            if (sent != room && (sent > room || message.fit == Fit::exact)) [[unlikely]] {
                record_mismatch({message.sender, sent, room});
            }
            if (message.sent != nullptr) {
                *message.sent = sent;
            }
        }
        oldest_ = std::exchange(message.next, spare_messages_);
        spare_messages_ = &message;
    }
    return true;
}

void Exchange::suspend(Task::Frame frame, int limit)
{
    waiting_ = frame;
    waiting_limit_ = limit;
    oldest_->exchange = this;
    oldest_->on_done = on_oldest_done;
}

void Exchange::on_oldest_done(engine::Request& request)
{
    request.on_done = nullptr;
    Exchange& exchange = *static_cast<Message&>(request).exchange;
    if (exchange.settle(exchange.waiting_limit_)) {
        Task::resume(exchange.waiting_);
    } else {
        exchange.suspend(exchange.waiting_, exchange.waiting_limit_);
    }
}

void Task::throw_severance()
{
    throw *severance_;
}

void Task::promise_type::unhandled_exception()
{
    try {
        throw;
    } catch (const engine::NetworkFailure& severance) {
        if (severance_ == nullptr) {
            severance_ = std::make_unique<engine::NetworkFailure>(severance).release();
        }
        return;
    } catch (const std::bad_alloc&) {
        report("a collective operation ran out of memory, so the other ranks cannot finish it");
    } catch (const std::exception& error) {
        report(fmt::format("a collective operation failed, so the other ranks cannot finish it: {}",
                           error.what()));
    } catch (...) {
        report("a reduction operator threw an exception, so the other ranks cannot finish");
    }
    std::abort();
}

} // namespace moor::coll
