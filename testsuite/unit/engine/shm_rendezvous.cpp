// Large messages within a node, where the sender may write the back half while the receiver reads the front.
#include "engine/network_failure.hpp"
#include "testsuite/unit/engine/messages.hpp"
#include "testsuite/unit/support/cross_memory.hpp"

#include <deque>

using namespace moor;
using namespace moor::unit;

namespace {

struct Handover {
    bool is_read_allowed = true;
    bool is_write_allowed = true;
    int writes = 0;

    // The sender gets a turn just as the receiver starts to read.
    void run(Bytes size, Bytes room)
    {
        const std::vector<std::byte> text = payload_of(1, size);
        Cluster cluster({0, 0});
        before_long_read = [&] {
            cluster[0].progress();
            return is_read_allowed;
        };
        before_write = [&] { return ++writes != 0 && is_write_allowed; };
        const Send send(cluster, 0, 1, 0, text);
        const Receive receive(cluster, 1, 0, 0, room);
        cluster.run_until([&] { return send.done && receive.done; });
        cluster.run_until_quiet();
        EXPECT(receive.holds({text.begin(), text.begin() + std::min(size, room)}));
        EXPECT(cluster[0].pending_transfers().empty() && cluster[1].pending_transfers().empty());
        before_long_read = before_write = nullptr;
    }
};

} // namespace

TEST(a_message_arrives_whole_whichever_of_its_halves_the_kernel_refuses)
{
    for (const bool is_read_allowed : {true, false}) {
        for (const bool is_write_allowed : {true, false}) {
            for (const Bytes room : {Bytes{50'001}, MiB}) {
                Handover handover = {is_read_allowed, is_write_allowed};
                handover.run(100'003, room);
                EXPECT(handover.writes == 1);
            }
        }
    }
}

TEST(a_sender_that_comes_late_writes_nothing)
{
    const std::vector<std::byte> text = payload_of(2, MiB);
    Cluster cluster({0, 0});
    const Send send(cluster, 0, 1, 0, text);
    Receive receive(cluster, 1, 0, 0, MiB);
    cluster[1].progress();
    EXPECT(receive.holds(text));

    std::ranges::fill(receive.bytes, std::byte{7});
    cluster.run_until([&] { return send.done; });
    EXPECT(std::ranges::count(receive.bytes, std::byte{7}) == MiB);
}

TEST(nothing_is_written_to_a_receiver_that_has_been_severed)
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

TEST(a_run_of_middling_messages_is_shared_out_whole)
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
    const std::vector<std::byte> text = payload_of(4, 60'000);
    for (const Bytes room : {0, 1, 20'000, 60'000}) {
        Cluster cluster({0, 0}, {}, {.single_copy = false});
        const Send send(cluster, 0, 1, 0, text);
        const Receive receive(cluster, 1, 0, 0, room);
        cluster[1].progress();
        EXPECT(receive.holds({text.begin(), text.begin() + room}));
        cluster.run_until([&] { return send.done; });
    }
}

TEST(a_pushed_reply_that_follows_the_receipt_waits_in_the_ring_for_its_receive)
{
    Cluster cluster({0, 0});
    const Send question(cluster, 0, 1, 0, payload_of(5, 60'000), engine::SendMode::standard, true);
    const Receive heard(cluster, 1, 0, 0, 60'000);
    cluster[1].progress();
    const Send reply(cluster, 1, 0, 0, payload_of(6, 60'000));
    cluster[0].progress();
    EXPECT(question.done && cluster[0].matcher().message_count() == 0);

    const Receive answer(cluster, 0, 1, 0, 60'000);
    cluster.run_until([&] { return reply.done; });
    EXPECT(answer.holds(reply.bytes));
}

TEST(only_a_sender_that_stays_and_has_received_as_much_streams_through_cells)
{
    Cluster cluster({0, 0}, {}, {.use_cells = true});
    unsigned number = 0;
    const auto is_streamed = [&](Rank from, Bytes size, bool is_attended) {
        bool was_read = false;
        before_long_read = [&] { return was_read = true; };
        const Send send(cluster, from, 1 - from, 0, payload_of(++number, size), engine::SendMode::standard,
                        is_attended);
        const Receive receive(cluster, 1 - from, from, 0, size);
        cluster.run_until([&] { return send.done && receive.done; });
        before_long_read = nullptr;
        EXPECT(receive.holds(send.bytes));
        return !was_read;
    };
    EXPECT(!is_streamed(0, 256 * KiB, true));
    EXPECT(is_streamed(1, 256 * KiB, true));
    EXPECT(!is_streamed(1, 256 * KiB, true));
    EXPECT(!is_streamed(0, 256 * KiB, false));
    EXPECT(!is_streamed(0, MiB, true));
    EXPECT(!is_streamed(1, 300 * KiB, true));
    EXPECT(is_streamed(0, 100'003, true));
}

TEST(one_poll_finishes_all_the_nonblocking_sends_that_have_been_taken)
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

TEST(a_root_streams_to_one_rank_and_lets_the_others_read)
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
