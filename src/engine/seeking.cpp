// Finding messages that wait at their senders; see holds.hpp.
//
// Whenever a posted receive could match something in a hold, the holder owes an answer about its tag or about
// any tag. Each answer renews the want if it is still needed, so it does not matter which receive gets the
// message, or that one is cancelled.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

bool could_match(const Envelope& pattern, const Origin& origin)
{
    return pattern.context == origin.context &&
           (pattern.source == any_source || pattern.source == origin.source);
}

// Until `visit` returns false.
void visit_holders(Holders& holders, const Envelope& pattern, auto visit)
{
    auto at = holders.lower_bound({Origin::of(pattern), PeerId{}}); // any_source is below every rank
    while (at != holders.end() && could_match(pattern, at->second.origin) && visit(at->second)) {
        ++at;
    }
}

} // namespace

// It comes anew in each pause, in which the holder has forgotten what was wanted.
void Engine::on_holding(channel::Peer& from, const Origin& origin)
{
    if (!from.credit.paused_by_us) {
        return;
    }
    Holder& holder = holders_[{origin, from.id}] = {&from, origin};
    std::set<int> tags;
    matcher_.for_each_receive([&](const QueueEntry& receive) {
        if (could_match(receive.envelope, origin)) {
            tags.insert(receive.envelope.tag);
        }
    });
    for (const int tag : tags) {
        serve_receives(holder, tag);
    }
}

void Engine::seek_for(const Transfer& receive)
{
    const Envelope pattern = receive.envelope;
    visit_holders(holders_, pattern, [&](Holder& holder) {
        serve_receives(holder, pattern.tag);
        return receive.stage == Transfer::Stage::posted;
    });
}

// Gives the receives of one tag what has come ahead, and asks for more if some are left.
void Engine::serve_receives(Holder& holder, int tag)
{
    const Envelope envelope = holder.origin.with_tag(tag);
    while (Transfer* receive = matcher_.find_receive(envelope)) {
        if (tag != any_tag && receive->envelope.tag == any_tag) {
            holder.blocked.insert(tag);
            return;
        }
        const std::unique_ptr<Message> message = take_ahead(find_ahead(envelope));
        if (message == nullptr) {
            want(holder, tag);
            return;
        }
        matcher_.withdraw(*receive);
        accept(*receive, *message, {message->data(), 0}, Arrival::earlier);
    }
}

void Engine::want(Holder& holder, int tag)
{
    if (holder.wanted.insert(tag).second) {
        tell(*holder.peer, protocol::want, holder.origin.with_tag(tag));
    }
}

Message* Engine::find_ahead(const Envelope& pattern)
{
    return pattern.tag != any_tag ? ahead_.find_message(pattern) : nullptr;
}

std::unique_ptr<Message> Engine::take_ahead(Message* message)
{
    if (message != nullptr) {
        ahead_.remove(*message);
    }
    return std::unique_ptr<Message>(message);
}

// For a probe, which must not see a message that a posted receive may yet get.
Message* Engine::seek(const Envelope& pattern)
{
    Message* message = find_ahead(pattern);
    if (message != nullptr && matcher_.find_receive(message->envelope) == nullptr) {
        return message;
    }
    visit_holders(holders_, pattern, [&](Holder& holder) {
        if (find_ahead(holder.origin.with_tag(pattern.tag)) == nullptr) {
            want(holder, pattern.tag);
        }
        return true;
    });
    return nullptr;
}

// Null if the pause has ended meanwhile.
Holder* Engine::note_answer(const channel::Peer& from, const Envelope& wanted)
{
    const auto found = holders_.find({Origin::of(wanted), from.id});
    if (found == holders_.end()) {
        return nullptr;
    }
    found->second.wanted.erase(wanted.tag);
    return &found->second;
}

void Engine::on_ahead(const Message& message)
{
    ahead_.store(*new Message(message));
    if (Holder* holder = note_answer(*message.peer, message.envelope)) {
        serve_receives(*holder, message.envelope.tag);
    }
}

void Engine::on_turn(channel::Peer& from, const protocol::Offer& offer)
{
    if (const auto message = take_ahead(ahead_.find_offer(offer.envelope, from, offer.ticket))) {
        match_or_store(*message, {message->data(), 0}, Arrival::earlier);
    }
    const Envelope any = Origin::of(offer.envelope).with_tag(any_tag);
    Holder* holder = note_answer(from, any);
    if (holder != nullptr && matcher_.find_receive(any) != nullptr) {
        want(*holder, any_tag);
    } else if (holder != nullptr) {
        for (const int tag : std::exchange(holder->blocked, {})) {
            serve_receives(*holder, tag);
        }
    }
}

} // namespace moor::engine
