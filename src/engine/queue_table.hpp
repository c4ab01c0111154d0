// A hash table from an envelope to a first-in, first-out queue, with no allocation for each entry.
#pragma once

#include "engine/envelope.hpp"

#include <vector>

namespace moor::engine {

// The entries of one envelope form a circle. Only the oldest of them is in a bucket's chain, so a long
// queue never slows the search for another envelope.
struct QueueEntry {
    Envelope envelope;
    QueueEntry* next_in_bucket = nullptr;
    QueueEntry* older = nullptr;
    QueueEntry* newer = nullptr;
};

class QueueTable {
public:
    // Where an envelope's oldest entry is linked, or would be. Valid until the table changes.
    using Place = QueueEntry**;

    bool empty() const { return queues_ == 0; }

    Place find(const Envelope& envelope)
    {
        Place place = &buckets_[bucket_of(envelope)];
        while (*place != nullptr && (*place)->envelope != envelope) {
            place = &(*place)->next_in_bucket;
        }
        return place;
    }

    void push(QueueEntry& entry)
    {
        Place place = find(entry.envelope);
        if (QueueEntry* oldest = *place) {
            entry.newer = oldest;
            entry.older = oldest->older;
            entry.older->newer = &entry;
            oldest->older = &entry;
            return;
        }
        entry.next_in_bucket = nullptr;
        entry.older = entry.newer = &entry;
        *place = &entry;
        if (++queues_ > capacity_) [[unlikely]] {
            grow();
        }
    }

    // Removes the oldest entry at a place that has one.
    void pop(Place place)
    {
        QueueEntry& oldest = **place;
        if (oldest.newer == &oldest) {
            *place = oldest.next_in_bucket;
            queues_--;
            return;
        }
        oldest.newer->next_in_bucket = oldest.next_in_bucket;
        *place = oldest.newer;
        leave_circle(oldest);
    }

    void remove(QueueEntry& entry)
    {
        Place place = find(entry.envelope);
        if (*place == &entry) {
            pop(place);
        } else {
            leave_circle(entry);
        }
    }

    void for_each(auto visit) const
    {
        for (const QueueEntry* oldest : buckets_) {
            for (; oldest != nullptr; oldest = oldest->next_in_bucket) {
                const QueueEntry* entry = oldest;
                do {
                    visit(*entry);
                } while ((entry = entry->newer) != oldest);
            }
        }
    }

private:
    static constexpr int first_bits = 6;

    static void leave_circle(QueueEntry& entry)
    {
        entry.older->newer = entry.newer;
        entry.newer->older = entry.older;
    }

    std::size_t bucket_of(const Envelope& envelope) const
    {
        constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
        const std::uint64_t context = (envelope.context.serial * golden + envelope.context.origin) * golden;
        const std::uint64_t sender =
            std::uint64_t(std::uint32_t(envelope.tag)) << 32 | std::uint32_t(envelope.source);
        return ((context + sender) * golden) >> shift_;
    }

    void grow();

    std::vector<QueueEntry*> buckets_ = std::vector<QueueEntry*>(1 << first_bits);
    int shift_ = 64 - first_bits;
    std::size_t queues_ = 0;
    std::size_t capacity_ = 1 << (first_bits - 1);
};

} // namespace moor::engine
