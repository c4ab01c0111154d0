#include "engine/queue_table.hpp"

#include <utility>

namespace moor::engine {

void QueueTable::grow()
{
    const auto old_buckets = std::exchange(buckets_, std::vector<QueueEntry*>(2 * buckets_.size()));
    shift_--;
    capacity_ *= 2;
    for (QueueEntry* entry : old_buckets) {
        while (entry != nullptr) {
            QueueEntry*& bucket = buckets_[bucket_of(entry->envelope)];
            QueueEntry* next = std::exchange(entry->next_in_bucket, bucket);
            bucket = entry;
            entry = next;
        }
    }
}

} // namespace moor::engine
