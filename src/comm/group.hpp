// An ordered set of processes, stored as strided ranges, so that regular ones take constant memory.
#pragma once

#include "util/ids.hpp"
#include "util/ref.hpp"

#include <optional>
#include <unordered_map>
#include <vector>

namespace moor::comm {

// Fill it with `append`, and do not change it once it is shared.
class Group : public RefCounted {
public:
    Group() = default;

    // `size` processes with consecutive indices.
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
    mutable std::unordered_map<PeerId, Rank> ranks_; // made on first need, for irregular groups only
};

} // namespace moor::comm
