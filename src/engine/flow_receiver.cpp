// The receiver's half of flow control; see flow_control.hpp.
//
// Whenever a posted receive could match a deferred send, a query for its tag or for any_tag is outstanding.
// After each answer the query is repeated if it is still needed. So it does not matter which receive gets the
// message, or that a receive is cancelled.
//
// No packet withdraws a query, or reports that a queue is empty, so stale records pile up at both ends. When
// their number may have doubled, the receiver renews the pause, and both ends rebuild them from what is live.
#include "engine/flow_control.hpp"

#include <algorithm>
#include <limits>

namespace moor::engine {
namespace {

bool could_match(const Envelope& pattern, const Source& source)
{
    return pattern.context == source.context &&
           (pattern.source == any_source || pattern.source == source.rank);
}

Bytes cost_of(const UnexpectedMessage& message)
{
    const Bytes in_provider = message.is_sent_ahead ? std::min(message.size, channel::max_held_ahead) : 0;
    return unexpected_overhead + message.enclosed_size + in_provider;
}

} // namespace

FlowReceiver::FlowReceiver(const Tuning& tuning, channel::Channel& channel, Matcher& matcher,
                           Rendezvous& rendezvous)
    : unexpected_limit_(tuning.unexpected_limit),
      min_record_budget_(tuning.min_record_budget),
      channel_(channel),
      matcher_(matcher),
      rendezvous_(rendezvous)
{
}

void FlowReceiver::match_or_store(const UnexpectedMessage& message, channel::Packet data, Arrival arrival)
{
    if (Transfer* receive = matcher_.take_receive(message.envelope)) {
        rendezvous_.accept(*receive, message, data, arrival);
    } else {
        store(message, data);
    }
}

void FlowReceiver::store(const UnexpectedMessage& header, channel::Packet data)
{
    store(OwnedMessage(pool_.create(header, data)));
}

void FlowReceiver::store(OwnedMessage owned)
{
    UnexpectedMessage* message = owned.release();
    matcher_.store(*message);

    unexpected_bytes_ += cost_of(*message);
    Peer& sender = *message->peer;
    if (unexpected_bytes_ > unexpected_limit_ && !sender.is_paused_by_us) {
        paused_.push_back(&sender);
        send_flow(sender, true);
    }
}

// The packet overtakes the backlog. Otherwise two ranks that flood each other would pause only afterwards.
void FlowReceiver::send_flow(Peer& sender, bool is_paused)
{
    sender.is_paused_by_us = is_paused;
    const protocol::Flow flow = {++flow_serial_, is_paused ? 1U : 0U};
    channel_.send_urgent(sender, protocol::flow, channel::as_packet(flow));
}

void FlowReceiver::discard(UnexpectedMessage& message)
{
    unexpected_bytes_ -= cost_of(message);
    pool_.destroy(message);
    resume_if_relieved();
}

void FlowReceiver::resume_if_relieved()
{
    if (paused_.empty() || unexpected_bytes_ > unexpected_limit_ / 2) {
        return;
    }
    for (Peer* sender : std::exchange(paused_, {})) {
        if (channel_.may_have_exited(*sender)) {
            paused_.push_back(sender);
        } else {
            send_flow(*sender, false);
        }
    }
    std::erase_if(queues_, [](const auto& entry) { return !entry.second.peer->is_paused_by_us; });
}

void FlowReceiver::on_cancel(Peer& from, const protocol::Rts& rts)
{
    if (UnexpectedMessage* message = matcher_.find_rts(rts.envelope, from, rts.sender_id)) {
        matcher_.remove(*message);
        rendezvous_.discard(*message, message->enclosed());
        discard(*message);
    } else if (take_ahead(ahead_.find_rts(rts.envelope, from, rts.sender_id)) == nullptr) {
        return; // it has matched
    }
    channel_.send(from, protocol::cancel_ack, channel::as_packet(protocol::Reply{rts.sender_id}));
}

void FlowReceiver::discard_all()
{
    forget_paused();
    while (UnexpectedMessage* message = matcher_.oldest_message()) {
        matcher_.remove(*message);
        discard(*message);
    }
    while (take_ahead(ahead_.oldest_message()) != nullptr) {
    }
    queues_.clear();
}

// Stops when `visit` returns false.
void FlowReceiver::for_matching_queues(const Envelope& pattern, auto visit)
{
    auto at = queues_.lower_bound({Source::of(pattern), PeerId{}}); // any_source is below every rank
    while (at != queues_.end() && could_match(pattern, at->second.source) && visit(at->second)) {
        ++at;
    }
}

// A sender repeats this notice in each pause, having forgotten the earlier queries.
void FlowReceiver::on_deferring(Peer& from, const protocol::Deferring& notice)
{
    resume_if_relieved(); // this sender may have been disconnected when the others were resumed
    renew_pauses_if_due();
    if (!from.is_paused_by_us) {
        return;
    }
    if (queues_.empty()) {
        reset_records();
    }

    const Source source = Source::of(notice.envelope);
    RemoteQueue& queue = queues_[{source, from.id}] = {&from, source};
    for (const Rank rank : {source.rank, any_source}) {
        const Source wanted = {source.context, rank};
        for (auto pattern = patterns_.lower_bound(wanted.with_tag(std::numeric_limits<int>::min()));
             pattern != patterns_.end() && Source::of(*pattern) == wanted; ++pattern) {
            serve_receives(queue, pattern->tag);
        }
    }
    record_budget_ += notice.is_renewed != 0 ? 2 * (1 + std::ssize(queue.queried)) : -1;
}

void FlowReceiver::reset_records()
{
    patterns_.clear();
    matcher_.for_each_receive([&](const QueueEntry& receive) { patterns_.insert(receive.envelope); });
    record_budget_ = min_record_budget_ + 2 * matcher_.receive_count();
}

void FlowReceiver::renew_pauses_if_due()
{
    if (record_budget_ >= 0 || queues_.empty()) {
        return;
    }
    std::set<Peer*> senders;
    for (const auto& [key, queue] : queues_) {
        if (!channel_.may_have_exited(*queue.peer) && senders.insert(queue.peer).second) {
            send_flow(*queue.peer, true);
        }
    }
    std::erase_if(queues_, [&](const auto& entry) { return senders.contains(entry.second.peer); });
    reset_records();
}

void FlowReceiver::on_posted(const Transfer& receive)
{
    const Envelope pattern = receive.envelope;
    record_budget_ -= patterns_.insert(pattern).second ? 1 : 0;
    for_matching_queues(pattern, [&](RemoteQueue& queue) {
        serve_receives(queue, pattern.tag);
        return receive.stage == Transfer::Stage::posted;
    });
    renew_pauses_if_due();
}

// Matches the receives of one tag with the messages that have come ahead, and queries if receives are left.
void FlowReceiver::serve_receives(RemoteQueue& queue, int tag)
{
    const Envelope envelope = queue.source.with_tag(tag);
    while (Transfer* receive = matcher_.find_receive(envelope)) {
        if (tag != any_tag && receive->envelope.tag == any_tag) {
            queue.blocked.insert(tag);
            return;
        }
        const OwnedMessage message = take_ahead(find_ahead(envelope));
        if (message == nullptr) {
            query(queue, tag);
            return;
        }
        matcher_.remove_receive(*receive);
        rendezvous_.accept(*receive, *message, message->enclosed(), Arrival::earlier);
    }
}

void FlowReceiver::query(RemoteQueue& queue, int tag)
{
    if (queue.queried.insert(tag).second) {
        record_budget_--;
        channel_.send(*queue.peer, protocol::tag_query, channel::as_packet(queue.source.with_tag(tag)));
    }
}

UnexpectedMessage* FlowReceiver::find_ahead(const Envelope& pattern)
{
    return pattern.tag != any_tag ? ahead_.find_message(pattern) : nullptr;
}

OwnedMessage FlowReceiver::take_ahead(UnexpectedMessage* message)
{
    if (message != nullptr) {
        ahead_.remove(*message);
    }
    return OwnedMessage(message);
}

// A probe must not see a message that a posted receive may yet get.
UnexpectedMessage* FlowReceiver::probe_deferred(const Envelope& pattern)
{
    UnexpectedMessage* message = find_ahead(pattern);
    if (message != nullptr && matcher_.find_receive(message->envelope) == nullptr) {
        return message;
    }
    for_matching_queues(pattern, [&](RemoteQueue& queue) {
        if (find_ahead(queue.source.with_tag(pattern.tag)) == nullptr) {
            query(queue, pattern.tag);
        }
        return true;
    });
    renew_pauses_if_due();
    return nullptr;
}

UnexpectedMessage* FlowReceiver::take_deferred(const Envelope& pattern)
{
    UnexpectedMessage* message = take_ahead(probe_deferred(pattern)).release();
    unexpected_bytes_ += message != nullptr ? cost_of(*message) : 0;
    return message;
}

// Returns null if the pause has ended meanwhile.
FlowReceiver::RemoteQueue* FlowReceiver::on_answer(const Peer& from, const Envelope& queried)
{
    const auto found = queues_.find({Source::of(queried), from.id});
    if (found == queues_.end()) {
        return nullptr;
    }
    found->second.queried.erase(queried.tag);
    return &found->second;
}

void FlowReceiver::on_rts_ahead(const UnexpectedMessage& message, channel::Packet data)
{
    ahead_.store(*pool_.create(message, data));
    if (RemoteQueue* queue = on_answer(*message.peer, message.envelope)) {
        serve_receives(*queue, message.envelope.tag);
    }
}

void FlowReceiver::on_in_order(Peer& from, const protocol::Rts& rts)
{
    if (const auto message = take_ahead(ahead_.find_rts(rts.envelope, from, rts.sender_id))) {
        match_or_store(*message, message->enclosed(), Arrival::earlier);
    }
    const Envelope any = Source::of(rts.envelope).with_tag(any_tag);
    RemoteQueue* queue = on_answer(from, any);
    if (queue != nullptr && matcher_.find_receive(any) != nullptr) {
        query(*queue, any_tag);
    } else if (queue != nullptr) {
        for (const int tag : std::exchange(queue->blocked, {})) {
            serve_receives(*queue, tag);
        }
    }
}

} // namespace moor::engine
