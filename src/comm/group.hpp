// A group: an ordered set of processes. It is stored as strided ranges of peer ids, so a regular group takes
// constant memory.
#pragma once

#include "util/ids.hpp"
#include "util/ref.hpp"

#include <optional>
#include <unordered_map>
#include <vector>

namespace moor::comm {

// Build a group with `append`. It must not change once it is shared.
class Group : public RefCounted {
public:
    Group() = default;

    // A group of `size` processes with consecutive peer ids.
    Group(PeerId first, Rank size);

    void append(PeerId peer);

    Rank size() const { return size_; }

    PeerId peer(Rank rank) const { return rank < head_.count ? head_.peer(rank) : later_peer(rank); }

    std::optional<Rank> rank_of(PeerId peer) const;

private:
    struct Range {
        Rank start = 0; // the rank of its first member
        Rank count = 0;
        std::int32_t first = 0;
        std::int32_t stride = 1;

        PeerId peer(Rank rank) const { return PeerId(first + stride * (rank - start)); }
        std::optional<Rank> rank_of(PeerId member) const;
    };

    PeerId later_peer(Rank rank) const;

    Range head_;
    std::vector<Range> rest_;
    Rank size_ = 0;
    mutable std::unordered_map<PeerId, Rank> ranks_; // reverse index, built on demand for irregular groups
};

} // namespace moor::comm
