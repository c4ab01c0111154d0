// A subset of a communicator's ranks, over which a collective algorithm can run without a new communicator.
#pragma once

#include "util/ids.hpp"

namespace moor::comm {

// Maps the indices from 0 to `size` to ranks of the local group. It does not own `members`.
struct Subgroup {
    const Rank* members = nullptr; // null if each index is its own rank
    Rank size = 0;
    Rank self = 0; // this rank's index

    Rank operator[](Rank index) const { return members != nullptr ? members[index] : index; }

    // The index `distance` after this rank's, wrapping around. The distance is from -size to size.
    Rank index_at(Rank distance) const
    {
        const Rank index = self + distance;
        return index < 0 ? index + size : index < size ? index : index - size;
    }

    Rank rank_at(Rank distance) const { return (*this)[index_at(distance)]; }
};

} // namespace moor::comm
