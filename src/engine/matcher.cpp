#include "engine/matcher.hpp"

#include <utility>

namespace moor::engine {
namespace {

Envelope with_wildcards(Envelope envelope, WildcardMask mask)
{
    envelope.source = (mask & 1) != 0 ? any_source : envelope.source;
    envelope.tag = (mask & 2) != 0 ? any_tag : envelope.tag;
    return envelope;
}

} // namespace

QueueTable::Slot Matcher::find_earliest(const Envelope& envelope)
{
    const auto order_at = [](QueueTable::Slot slot) {
        return *slot != nullptr ? static_cast<Transfer*>(*slot)->order : UINT64_MAX;
    };
    QueueTable::Slot earliest = posted_.find(envelope);
    for (WildcardMask mask = 1; mask < wildcard_masks; mask++) {
        if (posted_by_mask_[mask] != 0) {
            const QueueTable::Slot slot = posted_.find(with_wildcards(envelope, mask));
            earliest = order_at(slot) < order_at(earliest) ? slot : earliest;
        }
    }
    return earliest;
}

void Matcher::store(UnexpectedMessage& message)
{
    arrivals_.push_back(message);
    messages_.push(message);
    message_count_++;
    for (WildcardMask mask = 1; mask < wildcard_masks; mask++) {
        if (has_aliases_[mask]) {
            add_alias(message, mask);
        }
    }
}

void Matcher::remove(UnexpectedMessage& message)
{
    arrivals_.remove(message);
    messages_.remove(message);
    message_count_--;
    while (UnexpectedMessage::Alias* alias = message.aliases) {
        message.aliases = alias->next;
        aliases_.remove(*alias);
        alias_pool_.destroy(alias);
    }
    if (arrivals_.empty()) {
        has_aliases_ = {};
    }
}

void Matcher::add_alias(UnexpectedMessage& message, WildcardMask mask)
{
    UnexpectedMessage::Alias* alias = alias_pool_.create();
    alias->envelope = with_wildcards(message.envelope, mask);
    alias->message = &message;
    alias->next = std::exchange(message.aliases, alias);
    aliases_.push(*alias);
}

UnexpectedMessage* Matcher::search(const Envelope& pattern)
{
    const WildcardMask mask = wildcards_of(pattern);
    if (with_wildcards(arrivals_.first()->envelope, mask) == pattern) {
        return arrivals_.first(); // a program that takes messages as they came never needs aliases
    }
    if (mask == 0) {
        return static_cast<UnexpectedMessage*>(*messages_.find(pattern));
    }
    if (!std::exchange(has_aliases_[mask], true)) {
        for (UnexpectedMessage* message = arrivals_.first(); message != nullptr;
             message = arrivals_.after(*message)) {
            add_alias(*message, mask);
        }
    }
    const auto* alias = static_cast<UnexpectedMessage::Alias*>(*aliases_.find(pattern));
    return alias != nullptr ? alias->message : nullptr;
}

UnexpectedMessage* Matcher::find_rts(const Envelope& envelope, const Peer& sender, RequestId sender_id)
{
    QueueEntry* const oldest = *messages_.find(envelope);
    for (QueueEntry* entry = oldest; entry != nullptr;
         entry = entry->newer != oldest ? entry->newer : nullptr) {
        auto* message = static_cast<UnexpectedMessage*>(entry);
        if (message->peer == &sender && message->sender_id == sender_id) {
            return message;
        }
    }
    return nullptr;
}

} // namespace moor::engine
