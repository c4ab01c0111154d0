// Finding messages that wait at their senders; see holds.hpp.
//
// Whenever a posted receive could match something in a hold, the holder owes an answer about its tag or about
// any tag. Each answer renews the want if it is still needed, so it does not matter which receive gets the
// message, or that one is cancelled.
//
// Nothing takes back a want that is no longer needed, or tells of a hold that has served its purpose. Instead
// the pause is renewed whenever the records may have doubled, and both ends start again from what is alive.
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
void Engine::on_holding(channel::Peer& from, const protocol::Holding& holding)
{
    resume_if_relieved(); // for one that had parted when the others resumed
    renew_pauses_if_due();
    if (!from.credit.paused_by_us) {
        return;
    }
    if (holders_.empty()) {
        list_patterns();
    }

    const Origin origin = Origin::of(holding.envelope);
    Holder& holder = holders_[{origin, from.id}] = {&from, origin};
    for (const Rank source : {origin.source, any_source}) {
        const Origin wanted = {origin.context, source};
        for (auto pattern = patterns_.lower_bound(wanted.with_tag(std::numeric_limits<int>::min()));
             pattern != patterns_.end() && Origin::of(*pattern) == wanted; ++pattern) {
            serve_receives(holder, pattern->tag);
        }
    }
    room_for_records_ += holding.is_renewed != 0 ? 2 * (1 + std::ssize(holder.wanted)) : -1;
}

void Engine::list_patterns()
{
    patterns_.clear();
    matcher_.for_each_receive([&](const QueueEntry& receive) { patterns_.insert(receive.envelope); });
    room_for_records_ = tuning_.min_record_budget + 2 * matcher_.receive_count();
}

void Engine::renew_pauses_if_due()
{
    if (room_for_records_ >= 0 || holders_.empty()) {
        return;
    }
    std::set<channel::Peer*> senders;
    for (const auto& [key, holder] : holders_) {
        if (!has_parted(*holder.peer) && senders.insert(holder.peer).second) {
            set_pause(*holder.peer, true);
        }
    }
    std::erase_if(holders_, [&](const auto& entry) { return senders.contains(entry.second.peer); });
    list_patterns();
}

void Engine::seek_for(const Transfer& receive)
{
    const Envelope pattern = receive.envelope;
    room_for_records_ -= patterns_.insert(pattern).second ? 1 : 0;
    visit_holders(holders_, pattern, [&](Holder& holder) {
        serve_receives(holder, pattern.tag);
        return receive.stage == Transfer::Stage::posted;
    });
    renew_pauses_if_due();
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
        const std::unique_ptr<UnexpectedMessage> message = take_ahead(find_ahead(envelope));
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
        room_for_records_--;
        tell(*holder.peer, protocol::want, holder.origin.with_tag(tag));
    }
}

UnexpectedMessage* Engine::find_ahead(const Envelope& pattern)
{
    return pattern.tag != any_tag ? ahead_.find_message(pattern) : nullptr;
}

std::unique_ptr<UnexpectedMessage> Engine::take_ahead(UnexpectedMessage* message)
{
    if (message != nullptr) {
        ahead_.remove(*message);
    }
    return std::unique_ptr<UnexpectedMessage>(message);
}

// For a probe, which must not see a message that a posted receive may yet get.
UnexpectedMessage* Engine::seek(const Envelope& pattern)
{
    UnexpectedMessage* message = find_ahead(pattern);
    if (message != nullptr && matcher_.find_receive(message->envelope) == nullptr) {
        return message;
    }
    visit_holders(holders_, pattern, [&](Holder& holder) {
        if (find_ahead(holder.origin.with_tag(pattern.tag)) == nullptr) {
            want(holder, pattern.tag);
        }
        return true;
    });
    renew_pauses_if_due();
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

void Engine::on_ahead(const UnexpectedMessage& message)
{
    ahead_.store(*new UnexpectedMessage(message));
    if (Holder* holder = note_answer(*message.peer, message.envelope)) {
        serve_receives(*holder, message.envelope.tag);
    }
}

void Engine::on_turn(channel::Peer& from, const protocol::Rts& offer)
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
