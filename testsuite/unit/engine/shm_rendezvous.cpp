// Large messages within a node, where the sender may write the back half while the receiver reads the front.
#include "engine/network_failure.hpp"
#include "testsuite/unit/engine/messages.hpp"
#include "testsuite/unit/support/cma_hooks.hpp"

#include <deque>

using namespace moor;
using namespace moor::unit;

namespace {

struct SharedCopy {
    bool is_read_allowed = true;
    bool is_write_allowed = true;
    int writes = 0;

    // The sender polls just as the receiver starts to read.
    void run(Bytes size, Bytes capacity)
    {
        const std::vector<std::byte> payload = payload_of(1, size);
        Cluster cluster({0, 0});
        before_long_read = [&] {
            cluster[0].progress();
            return is_read_allowed;
        };
        before_write = [&] { return ++writes != 0 && is_write_allowed; };
        const Send send(cluster, 0, 1, 0, payload);
        const Receive receive(cluster, 1, 0, 0, capacity);
        cluster.run_until([&] { return send.done && receive.done; });
        cluster.run_until_quiet();
        EXPECT(receive.holds({payload.begin(), payload.begin() + std::min(size, capacity)}));
        EXPECT(cluster[0].pending_transfers().empty() && cluster[1].pending_transfers().empty());
        before_long_read = before_write = nullptr;
    }
};

} // namespace

TEST(a_message_arrives_whole_whichever_of_its_halves_the_kernel_refuses)
{
    for (const bool is_read_allowed : {true, false}) {
        for (const bool is_write_allowed : {true, false}) {
            for (const Bytes capacity : {Bytes{50'001}, MiB}) {
                SharedCopy copy = {is_read_allowed, is_write_allowed};
                copy.run(100'003, capacity);
                EXPECT(copy.writes == 1);
            }
        }
    }
}

TEST(a_sender_that_comes_late_writes_nothing)
{
    const std::vector<std::byte> payload = payload_of(2, MiB);
    Cluster cluster({0, 0});
    const Send send(cluster, 0, 1, 0, payload);
    Receive receive(cluster, 1, 0, 0, MiB);
    cluster[1].progress();
    EXPECT(receive.holds(payload));

    std::ranges::fill(receive.bytes, std::byte{7});
    cluster.run_until([&] { return send.done; });
    EXPECT(std::ranges::count(receive.bytes, std::byte{7}) == MiB);
}

TEST(nothing_is_written_to_a_receiver_whose_network_has_failed)
{
    Cluster cluster({0, 0});
    before_long_read = [&] {
        cluster[1].fail_network("the link is dead");
        cluster[0].progress();
        return true;
    };
    const Send send(cluster, 0, 1, 0, payload_of(3, MiB));
    const Receive receive(cluster, 1, 0, 0, MiB);
    try {
        cluster[1].progress();
    } catch (const engine::NetworkFailure&) {
    }
    before_long_read = nullptr;
    EXPECT(!receive.done &&
           std::count(receive.bytes.begin() + MiB / 2, receive.bytes.end(), std::byte{0}) == MiB / 2);
}

TEST(each_rank_copies_whole_messages_of_a_run_of_medium_ones)
{
    constexpr int count = 7;
    Cluster cluster({0, 0});
    int writes = 0;
    before_long_read = [&] {
        cluster[0].progress();
        return true;
    };
    before_write = [&] { return ++writes != 0; };
    std::deque<Send> sends;
    std::deque<Receive> receives;
    for (int index = 0; index < count; index++) {
        sends.emplace_back(cluster, 0, 1, 0, payload_of(index, 40'000 + index));
        receives.emplace_back(cluster, 1, 0, 0, 50'000);
    }
    cluster.run_until_quiet();
    before_long_read = before_write = nullptr;
    for (int index = 0; index < count; index++) {
        EXPECT(sends[index].done && receives[index].holds(sends[index].bytes));
    }
    EXPECT(writes == count / 2); // the first was pushed
}

TEST(a_pushed_message_needs_no_further_call_by_its_sender_and_may_be_cut_short)
{
    const std::vector<std::byte> payload = payload_of(4, 60'000);
    for (const Bytes capacity : {0, 1, 20'000, 60'000}) {
        Cluster cluster({0, 0}, {}, {.single_copy = false});
        const Send send(cluster, 0, 1, 0, payload);
        const Receive receive(cluster, 1, 0, 0, capacity);
        cluster[1].progress();
        EXPECT(receive.holds({payload.begin(), payload.begin() + capacity}));
        cluster.run_until([&] { return send.done; });
    }
}

TEST(a_pushed_reply_that_follows_the_fin_waits_in_the_ring_for_its_receive)
{
    Cluster cluster({0, 0});
    const Send question(cluster, 0, 1, 0, payload_of(5, 60'000), engine::SendMode::standard, true);
    const Receive received(cluster, 1, 0, 0, 60'000);
    cluster[1].progress();
    const Send reply(cluster, 1, 0, 0, payload_of(6, 60'000));
    cluster[0].progress();
    EXPECT(question.done && cluster[0].matcher().message_count() == 0);

    const Receive answer(cluster, 0, 1, 0, 60'000);
    cluster.run_until([&] { return reply.done; });
    EXPECT(answer.holds(reply.bytes));
}

TEST(only_a_blocking_sender_that_has_received_as_much_uses_cells)
{
    Cluster cluster({0, 0}, {}, {.use_cells = true});
    unsigned number = 0;
    const auto uses_cells = [&](Rank from, Bytes size, bool is_blocking) {
        bool was_read = false;
        before_long_read = [&] { return was_read = true; };
        const Send send(cluster, from, 1 - from, 0, payload_of(++number, size), engine::SendMode::standard,
                        is_blocking);
        const Receive receive(cluster, 1 - from, from, 0, size);
        cluster.run_until([&] { return send.done && receive.done; });
        before_long_read = nullptr;
        EXPECT(receive.holds(send.bytes));
        return !was_read;
    };
    EXPECT(!uses_cells(0, 256 * KiB, true));
    EXPECT(uses_cells(1, 256 * KiB, true));
    EXPECT(!uses_cells(1, 256 * KiB, true));
    EXPECT(!uses_cells(0, 256 * KiB, false));
    EXPECT(!uses_cells(0, MiB, true));
    EXPECT(!uses_cells(1, 300 * KiB, true));
    EXPECT(uses_cells(0, 100'003, true));
}

TEST(one_poll_finishes_all_the_nonblocking_sends_whose_fin_has_come)
{
    Cluster cluster({0, 0});
    std::deque<Send> sends;
    std::deque<Receive> receives;
    for (int index = 0; index < 10; index++) {
        sends.emplace_back(cluster, 0, 1, 0, payload_of(index, 300'000));
        receives.emplace_back(cluster, 1, 0, 0, 300'000);
    }
    cluster[1].progress();
    cluster[0].progress();
    EXPECT(std::ranges::all_of(sends, &Send::done));
}

TEST(a_root_uses_cells_for_one_rank_and_lets_the_others_read_by_cma)
{
    Cluster cluster({0, 0, 0, 0}, {}, {.use_cells = true});
    const Send gathered(cluster, 1, 0, 0, payload_of(0, MiB));
    const Receive whole(cluster, 0, 1, 0, MiB);
    cluster.run_until_quiet();

    std::deque<Send> sends;
    std::deque<Receive> receives;
    for (Rank rank = 1; rank < 4; rank++) {
        sends.emplace_back(cluster, 0, rank, 0, payload_of(rank, 128 * KiB), engine::SendMode::standard,
                           true);
    }
    for (Rank rank = 1; rank < 4; rank++) {
        receives.emplace_back(cluster, rank, 0, 0, 128 * KiB);
        cluster[rank].progress();
    }
    EXPECT(!receives[0].done);
    EXPECT(receives[1].holds(sends[1].bytes) && receives[2].holds(sends[2].bytes));
    cluster.run_until_quiet();
    EXPECT(receives[0].holds(sends[0].bytes));
}
