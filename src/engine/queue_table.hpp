// A hash table from an envelope to a first-in, first-out queue, with no allocation for each entry.
#pragma once

#include "engine/envelope.hpp"

#include <vector>

namespace moor::engine {

// The entries of one envelope form a circular list. Only the oldest of them is in a bucket's chain, so a long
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
    using Slot = QueueEntry**;

    bool empty() const { return queues_ == 0; }

    Slot find(const Envelope& envelope)
    {
        Slot slot = &buckets_[bucket_of(envelope)];
        while (*slot != nullptr && (*slot)->envelope != envelope) {
            slot = &(*slot)->next_in_bucket;
        }
        return slot;
    }

    void push(QueueEntry& entry)
    {
        Slot slot = find(entry.envelope);
        if (QueueEntry* oldest = *slot) {
            entry.newer = oldest;
            entry.older = oldest->older;
            entry.older->newer = &entry;
            oldest->older = &entry;
            return;
        }
        entry.next_in_bucket = nullptr;
        entry.older = entry.newer = &entry;
        *slot = &entry;
        if (++queues_ > capacity_) [[unlikely]] {
            grow();
        }
    }

    // Removes the oldest entry at a slot that is not empty.
    void pop(Slot slot)
    {
        QueueEntry& oldest = **slot;
        if (oldest.newer == &oldest) {
            *slot = oldest.next_in_bucket;
            queues_--;
            return;
        }
        oldest.newer->next_in_bucket = oldest.next_in_bucket;
        *slot = oldest.newer;
        unlink(oldest);
    }

    void remove(QueueEntry& entry)
    {
        Slot slot = find(entry.envelope);
        if (*slot == &entry) {
            pop(slot);
        } else {
            unlink(entry);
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

    static void unlink(QueueEntry& entry)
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
