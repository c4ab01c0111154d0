#include "link/shm/port.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <thread>

using namespace moor;
using namespace moor::link::shm;

namespace {

struct HatchEnds {
    Descriptor memory = create_memory_file(segment_size(3));
    Port lower_port{Mapping::shared(memory), 3, 1};
    Port upper_port{Mapping::shared(memory), 3, 2};
    Hatch lower = lower_port.hatch_to(2);
    Hatch upper = upper_port.hatch_to(1);
};

} // namespace

TEST(a_hatch_gives_no_note_that_is_old_or_withdrawn_or_on_another_subject)
{
    HatchEnds ends;
    for (int swap = 0; swap < 4; swap++) {
        ends.lower.offer(0, 0);
        EXPECT(!ends.lower.answer());
        ends.lower.withdraw();
        ends.upper.offer(0, 3);
        EXPECT(!ends.upper.answer());
        ends.lower.offer(1, 0);
        EXPECT(!ends.lower.answer() && !ends.upper.answer());
        ends.lower.offer(0, 5);
        EXPECT(ends.lower.answer().value().size() == 3 && ends.upper.answer().value().size() == 5);
        ends.lower.finish();
        ends.upper.finish();
    }
}

TEST(no_note_is_overwritten_before_the_other_thread_has_read_it)
{
    HatchEnds ends;
    const auto swap_many = [](Hatch& hatch, int own, int other) {
        for (int swap = 0; swap < 2000; swap++) {
            const Bytes size = swap % (Hatch::capacity + 1);
            std::fill_n(hatch.draft(), size, std::byte(swap + own));
            hatch.offer(7, size);
            while (!hatch.answer()) {
                std::this_thread::yield();
            }
            EXPECT(std::ranges::count(hatch.answer().value(), std::byte(swap + other)) == size);
            hatch.finish();
        }
    };
    const std::jthread upper([&] { swap_many(ends.upper, 100, 0); });
    swap_many(ends.lower, 0, 100);
}
