// The decisions of collective buffering, as pure functions: which ranks aggregate, and in what chunks.
#pragma once

#include "util/ids.hpp"

#include <optional>
#include <span>
#include <vector>

namespace moor::io {

// The hints of a file. All its ranks have the same values.
struct Hints {
    enum class Buffering : std::int64_t { automatic, never, always };

    static constexpr Bytes max_buffer_size = 1024 * MiB;

    Count aggregators = 0; // 0 for one on each node
    Bytes buffer_size = 4 * MiB;
    Bytes striping_unit = 0; // 0 for the file system's block size
    Buffering buffering = Buffering::automatic;
};

// The range of the file that one rank is about to access. The ranks allgather these for each batch.
struct AccessRange {
    Bytes start = 0;
    Bytes end = 0; // at most `start` if the rank has no data
    Bytes run_length = 0;
    std::uint16_t is_write = 0;
    std::uint16_t ascends = 1;
    std::uint16_t has_more = 0;
    std::uint16_t has_failed = 0;
};

// Chooses the first rank of each node, then the second of each, and so on. `nodes` is indexed by rank.
std::vector<Rank> choose_aggregators(std::span<const NodeId> nodes, Count wanted);

// The file is divided round-robin among the aggregators, in chunks of the returned size. The result is empty
// if independent access is better. The hints' defaults (0) must have been resolved.
std::optional<Bytes> choose_chunk(std::vector<AccessRange> ranges, const Hints& hints);

} // namespace moor::io
