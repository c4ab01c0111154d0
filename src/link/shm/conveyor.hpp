// Sends large packets through the sender's cells, with only a label in the ring.
//
// A ring is slow for bulk data, because its writer must win back each line from the reader's own cache. The
// cells are used in turn and are larger than that cache together, so their lines have left it by then.
#pragma once

#include "link/shm/ring.hpp"

#include <array>
#include <vector>

namespace moor::link::shm {

class Conveyor {
public:
    // Smaller bodies are quicker through the ring.
    static constexpr Bytes least_body = 2 * KiB;

    Conveyor(const Segment& segment, int place);

    // False if the ring is full or no cell can be spared. The reader gets `head` and `body` as one packet.
    bool send(RingWriter& ring, std::uint16_t kind, Packet head, Packet body);

    // Whether that reader has cells still to give back, so that waiting for it will make room.
    bool is_owed_by(const RingWriter& ring) { return cells_with(ring.reader()) != 0; }

private:
    struct Reader {
        std::uint32_t lent = 0;
        std::uint32_t returned = 0; // as last seen
        int until_trial = 0;
        int votes_for_bypass = 0;
    };

    struct Loan {
        int reader = -1;
        std::uint32_t number = 0; // the reader's `lent` just after it
    };

    std::uint32_t cells_with(int reader);
    bool is_free(const Loan& loan);
    static void fill(Reader& reader, std::byte* to, Packet body);

    const Segment& segment_;
    int place_;
    std::uint32_t next_ = 0;
    std::array<Loan, Cell::per_rank> loans_;
    std::vector<Reader> readers_;
};

} // namespace moor::link::shm
