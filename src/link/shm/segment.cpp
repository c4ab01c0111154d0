#include "link/shm/segment.hpp"

#include <algorithm>
#include <bit>

namespace moor::link::shm {
namespace {

// Rings shrink as ranks grow, so that a rank that hears from all of them stays near this.
constexpr Bytes rings_per_rank = MiB;
constexpr Bytes smallest_ring = 16 * KiB;
constexpr Bytes largest_ring = 256 * KiB;
constexpr Bytes largest_payload = 16 * KiB;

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
    const Bytes share = std::clamp(rings_per_rank / ranks, smallest_ring, largest_ring);
    const Bytes capacity = std::bit_floor<std::uint64_t>(share);
    slots_per_ring_ = capacity / cache_line;
    max_packet_ = std::min(capacity / 2, largest_payload) + cache_line - Slot::prefix;

    mailbox_stride_ = sizeof(Mailbox) + round_up(caller_words() * Bytes{sizeof(std::uint64_t)}, apart);
    cells_offset_ = sizeof(NodeHeader) + mailbox_stride_ * ranks;
    cell_stride_ = round_up(max_packet_, apart);
    rings_offset_ = cells_offset_ + cell_stride_ * cells_per_rank * ranks;

    // A packet never wraps: one that starts near the end runs on into spare room.
    ring_stride_ = round_up(Bytes{sizeof(RingHeader)} + capacity + max_packet_, apart);
}

NodeHeader& Segment::header() const
{
    return *reinterpret_cast<NodeHeader*>(base_);
}

Mailbox& Segment::mailbox(int place) const
{
    return *reinterpret_cast<Mailbox*>(base_ + sizeof(NodeHeader) + mailbox_stride_ * place);
}

RingHeader& Segment::ring(int from, int to) const
{
    return *reinterpret_cast<RingHeader*>(base_ + rings_offset_ + ring_stride_ * (Bytes{to} * ranks_ + from));
}

} // namespace moor::link::shm
