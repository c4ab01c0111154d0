// Buffers for long packets that pass from rank to rank, so that each writes where it has just read.
//
// A ring's lines are always in the reader's cache when the writer needs them. A cell instead stays with the
// rank that has read it, for that rank's next long packet to anyone. Cells are only ever a short cut: a rank
// that has none, or that sends more than it receives, writes its packets in the ring.
#pragma once

#include "link/shm/ring.hpp"

#include <vector>

namespace moor::link::shm {

class Cells {
public:
    static constexpr Bytes min_packet = 2 * KiB;

    // Half of what the pools have for each rank, so that those who only receive cannot hoard them all.
    static constexpr int most_held = Segment::cells_per_rank / 2;

    Cells(const Segment& segment, int place) : segment_(segment), place_(place) {}

    // Until then this rank sends in no cell.
    void enable() { most_credit_ = most_held; }
    bool is_enabled() const { return most_credit_ != 0; }

    // For data that has come by another way than packets.
    void note_received(Bytes size) { add_credit(needed_for(size)); }

    // Whether so much would all go in cells, with room to take as much meanwhile.
    bool can_carry(Bytes size) const { return needed_for(size) <= std::min(credit_, most_held / 2); }

    // Like the ring's own two. The first gives null if there is no cell, or no room for its number.
    std::byte* reserve(RingWriter& ring);
    void publish(RingWriter& ring, std::uint16_t kind, Bytes size);

    // For a long packet, before and after it is read. The second tells how many bytes of the ring it took.
    std::byte* locate(Slot& slot) const;
    Bytes settle(Slot& slot);

private:
    Count needed_for(Bytes size) const { return (size - 1) / segment_.max_packet() + 1; }
    void add_credit(Count cells)
    {
        credit_ = static_cast<int>(std::min<Count>(credit_ + cells, most_credit_));
    }
    bool take_one();
    bool take_from(int pool);

    Segment segment_;
    std::vector<std::uint32_t> held_; // the one that was read last is at the back
    int credit_ = 0;                  // how many more long packets have come than have gone in cells
    int most_credit_ = 0;
    int place_;
    int lender_ = 0; // whose pool to try after this rank's own
};

} // namespace moor::link::shm
