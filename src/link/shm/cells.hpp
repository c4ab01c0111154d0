// Cells: shared buffers for long packets, whose ownership passes from sender to receiver.
//
// A ring's cache lines are always in the reader's cache when the writer needs them. A cell stays with the
// rank that read it, which reuses it for its next long packet to any peer, and so writes to lines that it has
// cached. Cells are only an optimization: a rank that has none, or that sends more than it receives, writes
// its packets to the ring.
#pragma once

#include "link/shm/ring.hpp"

#include <vector>

namespace moor::link::shm {

class Cells {
public:
    static constexpr Bytes min_packet = 2 * KiB;

    // Half of one rank's pool, so that ranks that only receive cannot collect all the cells.
    static constexpr int max_held = Segment::cells_per_rank / 2;

    Cells(const Segment& segment, int local_rank) : segment_(segment), local_rank_(local_rank) {}

    // Until this is called, the rank receives in cells but never sends in them.
    void enable() { max_credit_ = max_held; }
    bool is_enabled() const { return max_credit_ != 0; }

    // Adds credit for data that arrived outside packets, such as by CMA.
    void note_received(Bytes size) { add_credit(needed_for(size)); }

    // Whether a message of this size fits in cells entirely, with room to receive as much meanwhile.
    bool can_carry(Bytes size) const { return needed_for(size) <= std::min(credit_, max_held / 2); }

    // Like RingWriter's. `reserve` returns null if no cell is available, or the ring has no room for the
    // cell's number.
    std::byte* reserve(RingWriter& ring);
    void publish(RingWriter& ring, std::uint16_t kind, Bytes size);

    // For a received long packet: `locate` finds its payload, in a cell or in the ring. `release` is called
    // after the payload has been read, and returns how many bytes of the ring the packet used.
    std::byte* locate(Slot& slot) const;
    Bytes release(Slot& slot);

private:
    Count needed_for(Bytes size) const { return (size - 1) / segment_.max_packet() + 1; }
    void add_credit(Count cells)
    {
        credit_ = static_cast<int>(std::min<Count>(credit_ + cells, max_credit_));
    }
    bool take_one();
    bool take_from(int pool);

    Segment segment_;
    std::vector<std::uint32_t> held_; // the most recently read is at the back
    int credit_ = 0;                  // long packets received, less those sent in cells
    int max_credit_ = 0;
    int local_rank_;
    int next_pool_ = 0; // tried when this rank's own pool is empty
};

} // namespace moor::link::shm
