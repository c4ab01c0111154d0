#include "link/shm/segment.hpp"

#include <algorithm>
#include <bit>

namespace moor::link::shm {
namespace {

// A rank's incoming rings share this budget, up to 64 ranks on a node. Beyond that each ring has the minimum
// size, so the memory of a rank that receives from all others grows linearly: over 5 MiB at 256 ranks.
constexpr Bytes ring_budget_per_rank = MiB;
constexpr Bytes min_ring_size = 16 * KiB;
constexpr Bytes max_ring_size = 256 * KiB;
constexpr Bytes max_payload = 16 * KiB;

Bytes round_up(Bytes size, Bytes unit)
{
    return (size + unit - 1) / unit * unit;
}

} // namespace

Bytes segment_size(int ranks)
{
    return Segment(nullptr, ranks).size();
}

Segment::Segment(std::byte* base, int ranks) : base_(base), ranks_(ranks)
{
    const Bytes share = std::clamp(ring_budget_per_rank / ranks, min_ring_size, max_ring_size);
    const Bytes capacity = std::bit_floor<std::uint64_t>(share);
    slots_per_ring_ = capacity / cache_line;
    max_packet_ = std::min(capacity / 2, max_payload) + cache_line - Slot::prefix;

    rank_header_stride_ =
        sizeof(RankHeader) + round_up(ready_words() * Bytes{sizeof(std::uint64_t)}, line_pair);
    cells_offset_ = sizeof(NodeHeader) + rank_header_stride_ * ranks;
    cell_stride_ = round_up(max_packet_, line_pair);
    rings_offset_ = cells_offset_ + cell_stride_ * cells_per_rank * ranks;

    // A packet never wraps around: one that starts near the end of the ring continues in an overflow area.
    ring_stride_ = round_up(Bytes{sizeof(RingHeader)} + capacity + max_packet_, line_pair);
}

NodeHeader& Segment::header() const
{
    return *reinterpret_cast<NodeHeader*>(base_);
}

RankHeader& Segment::rank_header(int local_rank) const
{
    return *reinterpret_cast<RankHeader*>(base_ + sizeof(NodeHeader) + rank_header_stride_ * local_rank);
}

RingHeader& Segment::ring(int from, int to) const
{
    return *reinterpret_cast<RingHeader*>(base_ + rings_offset_ + ring_stride_ * (Bytes{to} * ranks_ + from));
}

} // namespace moor::link::shm
