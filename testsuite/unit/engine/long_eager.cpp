// Eager messages of several packets: when they are used, and that they match as one packet would.
#include "datatype/construct.hpp"
#include "testsuite/unit/engine/messages.hpp"

#include <deque>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

namespace {

constexpr NetworkModel like_verbs = {.max_packet = 16 * KiB,
                                     .max_bulk = MiB,
                                     .max_copied = 16 * KiB,
                                     .max_exposures = 1000,
                                     .receive_rings = 1,
                                     .max_burst = 63};

// Rank 1 grants rank 0 a ring.
void make_busy(Cluster& cluster)
{
    for (int count = 0; count < 20; count++) {
        const Send send(cluster, 0, 1, 0, {});
        const Receive receive(cluster, 1, 0, 0, 0);
        cluster.run_until([&] { return send.done && receive.done; });
    }
    cluster.run_until_quiet();
}

bool is_read(Cluster& cluster, Bytes size, SendMode mode = SendMode::standard)
{
    const long before = cluster.network().reads();
    const Receive receive(cluster, 1, 0, 1, size);
    const Send send(cluster, 0, 1, 1, payload_of(1, size), mode);
    cluster.run_until_quiet();
    EXPECT(send.done && receive.holds(send.bytes));
    return cluster.network().reads() != before;
}

} // namespace

TEST(a_lone_standard_message_of_up_to_128_kib_needs_no_read_once_there_is_a_ring)
{
    Cluster cluster({0, 1}, like_verbs);
    EXPECT(is_read(cluster, 64 * KiB));
    make_busy(cluster);
    for (const Bytes size : {16 * KiB, Bytes{2} * 16'320, Bytes{2} * 16'320 + 1, 128 * KiB}) {
        EXPECT(!is_read(cluster, size));
    }
    EXPECT(is_read(cluster, 128 * KiB + 1) && is_read(cluster, 64 * KiB, SendMode::synchronous));
}

TEST(a_message_that_the_send_queue_could_not_take_at_once_is_read)
{
    NetworkModel model = like_verbs;
    model.max_burst = 3;
    Cluster cluster({0, 1}, model);
    make_busy(cluster);
    EXPECT(!is_read(cluster, 40 * KiB) && is_read(cluster, 50 * KiB));
}

TEST(in_a_stream_only_the_first_message_is_copied_and_none_needs_its_sender)
{
    Cluster cluster({0, 1}, like_verbs);
    make_busy(cluster);
    std::deque<Send> sends;
    std::deque<Receive> receives;
    for (unsigned number = 0; number < 10; number++) {
        sends.emplace_back(cluster, 0, 1, 1, payload_of(number, 64 * KiB));
        receives.emplace_back(cluster, 1, 0, 1, 64 * KiB);
    }
    for (int poll = 0; poll < 200; poll++) {
        cluster[1].progress();
    }
    EXPECT(std::ranges::equal(receives, sends,
                              [](auto& receive, auto& send) { return receive.holds(send.bytes); }));
    EXPECT(sends[0].done && cluster.network().reads() == 9);
    cluster.run_until_quiet();
}

TEST(scattered_messages_are_all_eager_and_count_as_unexpected_in_full)
{
    constexpr Count count = 20'000;
    Cluster cluster({0, 1}, like_verbs);
    make_busy(cluster);
    const auto two_of_three =
        datatype::resized(*datatype::contiguous(datatype::layout_of(datatype::Element::byte), 2), 0, 3);
    std::vector<std::byte> from = payload_of(1, 3 * count);
    std::array<Transfer, 3> sends;
    for (Transfer& send : sends) {
        cluster[0].start_send(send, PeerId(1), {{}, 0, 1}, two_of_three->buffer(from.data(), count));
        EXPECT(send.done);
    }
    cluster.run_until_quiet();
    EXPECT(cluster[1].unexpected_bytes() == 3 * (2 * count + unexpected_overhead));

    std::vector<std::byte> packed(2 * count);
    datatype::pack(two_of_three->buffer(from.data(), count), 0, packed.data(), 2 * count);
    for (std::size_t left = sends.size(); left > 0; left--) {
        EXPECT(Receive(cluster, 1, 0, 1, 2 * count).holds(packed));
    }
    EXPECT(cluster[1].unexpected_bytes() == 0);
}

// The link refuses and reorders packets, so a receive may come before, amid or after them.
TEST(a_long_eager_message_keeps_its_place_whenever_its_receive_comes_and_however_short_that_is)
{
    NetworkModel model = like_verbs;
    model.max_delay = 6;
    model.refusal_percent = 60;
    Cluster cluster({0, 1}, model);
    make_busy(cluster);
    std::minstd_rand random(1);
    for (unsigned round = 0; round < 300; round++) {
        const Bytes size = 17 * KiB + Bytes(random() % (100 * KiB));
        const Bytes capacity = round % 3 == 0 ? Bytes(random() % size) : size;
        const Send first(cluster, 0, 1, 1, payload_of(round, size));
        const Send second(cluster, 0, 1, 1, payload_of(round + 1, 8));
        for (auto steps = random() % 25; steps > 0; steps--) {
            cluster.step();
        }
        const Receive long_one(cluster, 1, any_source, any_tag, capacity);
        const Receive short_one(cluster, 1, 0, 1, 8);
        cluster.run_until([&] { return first.done && second.done && long_one.done && short_one.done; });
        EXPECT(long_one.holds({first.bytes.begin(), first.bytes.begin() + capacity}));
        EXPECT(long_one.status.sent_size == size && short_one.holds(second.bytes));
        EXPECT(long_one.status.outcome == (capacity < size ? Outcome::truncated : Outcome::success));
        for (int step = 0; step < 10; step++) { // for the last completions
            cluster.step();
        }
    }
    EXPECT(cluster.network().reads() < 30);
}
