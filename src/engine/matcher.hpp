// Pairs messages with receives in the order that MPI demands, in constant time, wildcards included.
#pragma once

#include "engine/request.hpp"
#include "util/pool.hpp"

#include <array>
#include <memory>

namespace moor::engine {

// Which fields of an envelope are wildcards: bit 0 for the source, bit 1 for the tag.
using WildcardMask = unsigned;
constexpr WildcardMask wildcard_masks = 4;

inline WildcardMask wildcards_of(const Envelope& pattern)
{
    return (pattern.source == any_source ? 1 : 0) | (pattern.tag == any_tag ? 2 : 0);
}

// An eager message or an RTS that came before its receive. What it encloses follows it in memory.
struct UnexpectedMessage : QueueEntry, Hook<UnexpectedMessage> {
    // A further entry for the message, under a pattern with wildcards.
    struct Alias : QueueEntry {
        UnexpectedMessage* message = nullptr;
        Alias* next = nullptr;
    };

    Alias* aliases = nullptr;
    Peer* peer = nullptr;
    Bytes size = 0;
    RequestId sender_id = 0;   // for an RTS
    std::uint64_t address = 0; // see protocol::Rts
    std::uint32_t enclosed_size = 0;
    bool has_data = false;      // or else it encloses a channel::Offer, or nothing
    bool is_sent_ahead = false; // the provider holds some of it; see channel/bulk_protocol.hpp

    channel::Packet enclosed() const { return {reinterpret_cast<const std::byte*>(this + 1), enclosed_size}; }
    std::byte* storage() { return reinterpret_cast<std::byte*>(this + 1); }
    Status status() const { return {envelope.source, envelope.tag, size, size}; }
    bool is_eager() const { return has_data && sender_id == 0; }
};

struct FreeMessage {
    void operator()(UnexpectedMessage* message) const { ::operator delete(message); }
};

// A message that is in no Matcher.
using OwnedMessage = std::unique_ptr<UnexpectedMessage, FreeMessage>;

// What an unexpected message costs its receiver beyond its data, with its share of tables and aliases.
constexpr Bytes unexpected_overhead = 2 * sizeof(UnexpectedMessage);

class Matcher {
public:
    // Receives are filed under their patterns, so an arrival looks in at most four queues.
    void post(Transfer& receive)
    {
        receive.order = next_order_++;
        count_posted(receive, 1);
        posted_.push(receive);
    }

    void remove_receive(Transfer& receive)
    {
        count_posted(receive, -1);
        posted_.remove(receive);
    }

    // Removes the receive that was posted first of those that match.
    Transfer* take_receive(const Envelope& envelope)
    {
        const QueueTable::Slot slot =
            posted_wildcards_ == 0 ? posted_.find(envelope) : find_earliest(envelope);
        auto* receive = static_cast<Transfer*>(*slot);
        if (receive != nullptr) {
            count_posted(*receive, -1);
            posted_.pop(slot);
        }
        return receive;
    }

    // The same, but the receive stays posted. An envelope with any_tag matches only a receive of any_tag.
    Transfer* find_receive(const Envelope& envelope)
    {
        return static_cast<Transfer*>(*find_earliest(envelope));
    }

    void store(UnexpectedMessage& message);
    void remove(UnexpectedMessage& message);

    // The message that arrived first of those that match.
    UnexpectedMessage* find_message(const Envelope& pattern)
    {
        return arrivals_.empty() ? nullptr : search(pattern);
    }

    // The stored RTS of one particular send.
    UnexpectedMessage* find_rts(const Envelope& envelope, const Peer& sender, RequestId sender_id);

    UnexpectedMessage* oldest_message() const { return arrivals_.first(); }
    UnexpectedMessage* message_after(const UnexpectedMessage& message) const
    {
        return arrivals_.after(message);
    }

    void for_each_receive(auto visit) const { posted_.for_each(visit); }
    bool has_receives() const { return !posted_.empty(); }
    long receive_count() const { return posted_by_mask_[0] + posted_wildcards_; }
    long message_count() const { return message_count_; }

private:
    void count_posted(const Transfer& receive, long change)
    {
        const WildcardMask mask = wildcards_of(receive.envelope);
        posted_by_mask_[mask] += change;
        posted_wildcards_ += mask != 0 ? change : 0;
    }

    QueueTable::Slot find_earliest(const Envelope& envelope);
    UnexpectedMessage* search(const Envelope& pattern);
    void add_alias(UnexpectedMessage& message, WildcardMask mask);

    QueueTable posted_;
    std::uint64_t next_order_ = 0;
    long posted_wildcards_ = 0;
    std::array<long, wildcard_masks> posted_by_mask_ = {};

    List<UnexpectedMessage, UnexpectedMessage> arrivals_;
    long message_count_ = 0;
    QueueTable messages_;
    QueueTable aliases_;
    std::array<bool, wildcard_masks> has_aliases_ = {}; // only for masks that the program has used
    Pool<UnexpectedMessage::Alias> alias_pool_;
};

} // namespace moor::engine
