#include "comm/group.hpp"

#include <algorithm>

namespace moor::comm {

Group::Group(PeerId first, Rank size) : head_{0, size, static_cast<std::int32_t>(first), 1}, size_(size) {}

void Group::append(PeerId peer)
{
    const auto index = static_cast<std::int32_t>(peer);
    Range& last = rest_.empty() ? head_ : rest_.back();
    if (last.count == 0) {
        last.first = index;
    } else if (last.count == 1) {
        last.stride = index - last.first;
    }
    if (last.first + std::int64_t{last.stride} * last.count == index) {
        last.count++;
    } else {
        rest_.push_back({size_, 1, index, 1});
    }
    size_++;
    ranks_.clear();
}

PeerId Group::later_peer(Rank rank) const
{
    const auto starts_before = [rank](const Range& range) { return range.start <= rank; };
    return std::prev(std::partition_point(rest_.begin(), rest_.end(), starts_before))->peer(rank);
}

std::optional<Rank> Group::Range::rank_of(PeerId member) const
{
    const std::int32_t distance = static_cast<std::int32_t>(member) - first;
    const std::int32_t steps = stride != 0 ? distance / stride : 0;
    if (steps * stride != distance || steps < 0 || steps >= count) {
        return std::nullopt;
    }
    return start + steps;
}

std::optional<Rank> Group::rank_of(PeerId peer) const
{
    constexpr std::size_t few_ranges = 16;
    if (rest_.size() <= few_ranges) {
        std::optional<Rank> rank = head_.rank_of(peer);
        for (auto range = rest_.begin(); !rank && range != rest_.end(); ++range) {
            rank = range->rank_of(peer);
        }
        return rank;
    }
    for (Rank rank = ranks_.empty() ? 0 : size_; rank < size_; rank++) {
        ranks_.emplace(this->peer(rank), rank);
    }
    const auto found = ranks_.find(peer);
    return found != ranks_.end() ? std::optional(found->second) : std::nullopt;
}

} // namespace moor::comm
