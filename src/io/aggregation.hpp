// Who reads and writes for whom in a collective access: data and pure functions.
#pragma once

#include "util/ids.hpp"

#include <optional>
#include <span>
#include <vector>

namespace moor::io {

// The same at all ranks of a file.
struct Hints {
    enum class Buffering : std::int64_t { automatic, never, always };

    static constexpr Bytes max_buffer_size = 1024 * MiB;

    Count aggregators = 0; // 0 for one on each node
    Bytes buffer_size = 4 * MiB;
    Bytes striping_unit = 0; // 0 for the file system's block size
    Buffering buffering = Buffering::automatic;
};

// What one rank is about to access.
struct Claim {
    Bytes start = 0;
    Bytes end = 0; // not above the start if it has nothing
    Bytes run_length = 0;
    std::uint16_t is_write = 0;
    std::uint16_t ascends = 1;
    std::uint16_t has_more = 0;
    std::uint16_t has_failed = 0;
};

// The first rank of each node, then the second of each, and so on. `nodes` has each rank's.
std::vector<Rank> choose_aggregators(std::span<const NodeId> nodes, Count wanted);

// The file is dealt out to the aggregators in turn, in chunks of the size that this gives. Nothing if the
// ranks do better on their own. The hints have no 0 left.
std::optional<Bytes> choose_chunk(std::vector<Claim> claims, const Hints& hints);

} // namespace moor::io
