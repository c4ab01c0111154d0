#include "link/shm/endpoint.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <thread>

using namespace moor;
using namespace moor::link::shm;

namespace {

struct HatchEnds {
    os::Descriptor memory = os::create_memfd(segment_size(3));
    Endpoint lower_port{os::Mapping::shared(memory), 3, 1};
    Endpoint upper_port{os::Mapping::shared(memory), 3, 2};
    PairSlot lower = lower_port.pair_slot_to(2);
    PairSlot upper = upper_port.pair_slot_to(1);
};

} // namespace

TEST(a_hatch_gives_no_note_that_is_old_or_withdrawn_or_on_another_subject)
{
    HatchEnds ends;
    for (int swap = 0; swap < 4; swap++) {
        ends.lower.post(0, 0);
        EXPECT(!ends.lower.peer_data());
        ends.lower.cancel();
        ends.upper.post(0, 3);
        EXPECT(!ends.upper.peer_data());
        ends.lower.post(1, 0);
        EXPECT(!ends.lower.peer_data() && !ends.upper.peer_data());
        ends.lower.post(0, 5);
        EXPECT(ends.lower.peer_data().value().size() == 3 && ends.upper.peer_data().value().size() == 5);
        ends.lower.finish();
        ends.upper.finish();
    }
}

TEST(no_note_is_overwritten_before_the_other_thread_has_read_it)
{
    HatchEnds ends;
    const auto swap_many = [](PairSlot& hatch, int own, int other) {
        for (int swap = 0; swap < 2000; swap++) {
            const Bytes size = swap % (PairSlot::capacity + 1);
            std::fill_n(hatch.reserve(), size, std::byte(swap + own));
            hatch.post(7, size);
            while (!hatch.peer_data()) {
                std::this_thread::yield();
            }
            EXPECT(std::ranges::count(hatch.peer_data().value(), std::byte(swap + other)) == size);
            hatch.finish();
        }
    };
    const std::jthread upper([&] { swap_many(ends.upper, 100, 0); });
    swap_many(ends.lower, 0, 100);
}
