#include "link/shm/endpoint.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <thread>

using namespace moor;
using namespace moor::link::shm;

namespace {

struct PairSlotEnds {
    os::Descriptor memory = os::create_memfd(segment_size(3));
    Endpoint lower_endpoint{os::Mapping::shared(memory), 3, 1};
    Endpoint upper_endpoint{os::Mapping::shared(memory), 3, 2};
    PairSlot lower = lower_endpoint.pair_slot_to(2);
    PairSlot upper = upper_endpoint.pair_slot_to(1);
};

} // namespace

TEST(a_pair_slot_ignores_posts_that_are_stale_or_cancelled_or_have_another_key)
{
    PairSlotEnds ends;
    for (int round = 0; round < 4; round++) {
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

TEST(no_post_is_overwritten_before_the_other_thread_has_read_it)
{
    PairSlotEnds ends;
    const auto exchange_many = [](PairSlot& slot, int own, int other) {
        for (int round = 0; round < 2000; round++) {
            const Bytes size = round % (PairSlot::capacity + 1);
            std::fill_n(slot.reserve(), size, std::byte(round + own));
            slot.post(7, size);
            while (!slot.peer_data()) {
                std::this_thread::yield();
            }
            EXPECT(std::ranges::count(slot.peer_data().value(), std::byte(round + other)) == size);
            slot.finish();
        }
    };
    const std::jthread upper([&] { exchange_many(ends.upper, 100, 0); });
    exchange_many(ends.lower, 0, 100);
}
