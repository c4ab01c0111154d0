// Large messages across the network: who has to take part, what crosses, and what is exposed.
#include "datatype/construct.hpp"
#include "testsuite/unit/engine/messages.hpp"

#include <deque>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

namespace {

constexpr NetworkModel tagging = {.max_bulk = 64 * MiB};
const NetworkModel reading = tagging.reading();
const NetworkModel sending_ahead = tagging.sending_ahead();

// Rank 0, the sender, is never polled.
void poll_receiver(Cluster& cluster)
{
    for (int poll = 0; poll < 200; poll++) {
        cluster[1].progress();
    }
}

long tagged_transfers(Cluster& cluster)
{
    return cluster.network().bulk_transfers() - cluster.network().reads();
}

} // namespace

TEST(a_receive_completes_while_its_sender_is_never_polled)
{
    for (const Bytes size : {8 * KiB, MiB}) {
        Cluster cluster({0, 1}, reading);
        const Receive early(cluster, 1, 0, 1, size);
        const Send first(cluster, 0, 1, 1, payload_of(1, size));
        const Send second(cluster, 0, 1, 2, payload_of(2, size), SendMode::synchronous);
        poll_receiver(cluster);
        const Receive late(cluster, 1, 0, 2, size);
        poll_receiver(cluster);
        EXPECT(early.holds(first.bytes) && late.holds(second.bytes) && !first.done && !second.done);
        EXPECT(cluster.network().exposures(0) == 2);

        cluster.run_until([&] { return first.done && second.done; });
        EXPECT(cluster.network().exposures(0) == 0 && cluster.network().reads() == 2);
    }
}

TEST(a_scattered_receive_completes_while_its_sender_is_never_polled)
{
    constexpr Count count = 700'000; // more than the bounce buffers hold
    Cluster cluster({0, 1}, NetworkModel{.max_delay = 3, .max_bulk = MiB}.reading());
    const auto triple = datatype::contiguous(datatype::layout_of(datatype::Element::byte), 3);
    const auto three_of_five = datatype::resized(*triple, 0, 5);
    std::vector<std::byte> into(5 * count);
    Transfer receive;
    cluster[1].start_receive(receive, {{}, 0, 0}, three_of_five->buffer(into.data(), count));
    const Send send(cluster, 0, 1, 0, payload_of(1, 3 * count));
    poll_receiver(cluster);

    std::vector<std::byte> expected(into.size());
    for (Count index = 0; index < 3 * count; index++) {
        expected[index / 3 * 5 + index % 3] = send.bytes[index];
    }
    EXPECT(receive.done && into == expected);
    cluster.run_until([&] { return send.done; });
}

TEST(an_rts_that_finds_the_window_full_leaves_if_an_ack_is_waiting)
{
    Cluster cluster({0, 1}, reading);
    for (int count = 0; count < 496; count++) {
        EXPECT(Send(cluster, 0, 1, 0, {}).done);
    }
    poll_receiver(cluster);
    const Receive receive(cluster, 1, 0, 1, MiB);
    const Send send(cluster, 0, 1, 1, payload_of(1, MiB));
    poll_receiver(cluster);
    EXPECT(receive.holds(send.bytes));
    cluster.run_until([&] { return send.done; });
}

// A read counts twice, for its request and its data, and so does the provider's rendezvous for a message that
// was sent ahead. A tagged transfer that was requested counts once, as on TCP. The fourth is the FIN.
TEST(a_large_message_arrives_in_three_crossings_and_is_confirmed_in_a_fourth)
{
    for (NetworkModel model : {tagging, reading, sending_ahead}) {
        model.is_lockstep = true;
        Cluster cluster({0, 1}, model);
        const Receive receive(cluster, 1, 0, 0, MiB);
        const Send send(cluster, 0, 1, 0, payload_of(1, MiB));
        cluster.run_until([&] { return receive.done; });
        EXPECT(cluster.network().round() == 3);
        cluster.run_until([&] { return send.done; });
        EXPECT(cluster.network().round() == 4);

        cluster.run_until_quiet();
        const bool is_requested = model.max_exposures == 0 && !model.sends_ahead;
        EXPECT(cluster.network().bulk_transfers() == 1);
        EXPECT(cluster[1].traffic().network_packets == (is_requested ? 2 : 1));
        EXPECT(cluster[0].traffic().network_packets == 2 &&
               cluster[0].traffic().network_bytes() / KiB == 1024);
    }
}

TEST(a_long_message_is_read_in_a_pipeline)
{
    Cluster cluster({0, 1}, NetworkModel().reading());
    const Receive receive(cluster, 1, 0, 0, 2 * MiB);
    const Send send(cluster, 0, 1, 0, payload_of(1, 2 * MiB));
    cluster[1].progress();
    EXPECT(cluster.network().reads() == 16 && !receive.done);
    cluster.run_until([&] { return send.done; });
    EXPECT(receive.holds(send.bytes) && cluster.network().reads() == 32);
}

TEST(a_large_message_is_split_at_the_providers_limit)
{
    for (const NetworkModel& model : {NetworkModel(), NetworkModel().reading()}) {
        Cluster cluster({0, 1}, model);
        const Send send(cluster, 0, 1, 0, payload_of(1, 20 * model.max_bulk + 1));
        const Receive receive(cluster, 1, 0, 0, 2 * MiB);
        cluster.run_until([&] { return send.done && receive.done; });
        EXPECT(receive.holds(send.bytes) && cluster.network().bulk_transfers() == 21);
    }
}

TEST(unmatched_sends_that_hold_every_key_do_not_delay_a_matched_one)
{
    Cluster cluster({0, 1}, tagging.reading(3));
    std::deque<Send> sends;
    for (int tag = 0; tag < 5; tag++) {
        sends.emplace_back(cluster, 0, 1, tag, payload_of(tag, 20 * KiB));
    }
    for (int tag = 4; tag >= 0; tag--) {
        EXPECT(cluster.network().exposures(0) == std::min(tag + 1, 3));
        const Receive receive(cluster, 1, 0, tag, 20 * KiB);
        cluster.run_until([&] { return receive.done && sends[tag].done; });
        EXPECT(receive.holds(sends[tag].bytes));
    }
    EXPECT(cluster.network().reads() == 3 && tagged_transfers(cluster) == 2);
}

TEST(a_receiver_that_can_pin_little_takes_pieces_and_one_that_can_pin_nothing_takes_packets)
{
    for (NetworkModel model : {tagging, reading}) {
        for (const Bytes max_pinned : {300 * KiB, Bytes{0}}) {
            model.max_pinned = max_pinned;
            Cluster cluster({0, 1}, model);
            const Receive receive(cluster, 1, 0, 0, MiB);
            const Send send(cluster, 0, 1, 0, payload_of(1, MiB));
            cluster.run_until([&] { return send.done && receive.done; });
            EXPECT(receive.holds(send.bytes) && cluster.network().exposures(0) == 0);
            EXPECT(cluster.network().bulk_transfers() == (max_pinned != 0 ? 4 : 0));
        }
    }
}

TEST(a_send_that_is_cancelled_or_taken_empty_exposes_nothing_afterwards)
{
    Cluster cluster({0, 1}, reading);
    Send cancelled(cluster, 0, 1, 1, payload_of(1, MiB));
    const Send unwanted(cluster, 0, 1, 2, payload_of(2, MiB));
    cluster.run_until_quiet();
    EXPECT(cluster.network().exposures(0) == 2);
    cluster[0].cancel(cancelled);
    const Receive empty(cluster, 1, 0, 2, 0);
    cluster.run_until([&] { return cancelled.done && unwanted.done; });
    EXPECT(cancelled.status.outcome == Outcome::cancelled && cluster.network().exposures(0) == 0);

    // This time the RTS has found no room.
    std::deque<Send> burst;
    while (burst.empty() || burst.back().done) {
        burst.emplace_back(cluster, 0, 1, 0, payload_of(0, 0));
    }
    cluster[0].cancel(burst.back());
    Send queued(cluster, 0, 1, 3, payload_of(3, MiB));
    EXPECT(queued.stage == Transfer::Stage::queued && cluster.network().exposures(0) == 1);
    cluster[0].cancel(queued);
    EXPECT(queued.done && queued.status.outcome == Outcome::cancelled && cluster.network().exposures(0) == 0);
}

TEST(a_deferred_send_exposes_nothing_until_it_is_asked_for_and_is_then_read)
{
    Cluster cluster({0, 1}, reading, {.unexpected_limit = 0, .max_rts_in_pause = 0});
    const Send pausing(cluster, 0, 1, 0, payload_of(0, 8));
    cluster.run_until_quiet();
    const Send older(cluster, 0, 1, 1, payload_of(1, 20 * KiB));
    const Send newer(cluster, 0, 1, 2, payload_of(2, 20 * KiB));
    cluster.run_until_quiet();
    EXPECT(newer.stage == Transfer::Stage::deferred && cluster.network().exposures(0) == 0);

    const Receive by_tag(cluster, 1, 0, 2, 20 * KiB);
    cluster.run_until([&] { return newer.done; });
    const Receive other(cluster, 1, 0, 1, 20 * KiB);
    cluster.run_until([&] { return older.done; });
    EXPECT(by_tag.holds(newer.bytes) && other.holds(older.bytes) && cluster.network().reads() == 2);
}

TEST(what_was_sent_ahead_is_taken_from_the_provider_even_if_it_is_not_wanted)
{
    for (const Bytes size : {10 * KiB, 100 * KiB}) { // the provider completes the shorter send at once
        Cluster cluster({0, 1}, sending_ahead);
        Send cancelled(cluster, 0, 1, 1, payload_of(1, size));
        const Send unwanted(cluster, 0, 1, 2, payload_of(2, size));
        const Send cut_short(cluster, 0, 1, 3, payload_of(3, size));
        cluster.run_until_quiet();
        EXPECT(cluster.network().unmatched_sends(0) == 3 && !cancelled.done && !unwanted.done);
        EXPECT(cluster[1].unexpected_bytes() > 3 * std::min(size, 64 * KiB));

        cluster[0].cancel(cancelled);
        const Receive empty(cluster, 1, 0, 2, 0);
        const Receive small(cluster, 1, 0, 3, 100);
        cluster.run_until_quiet();
        EXPECT(cancelled.done && cancelled.status.outcome == Outcome::cancelled);
        EXPECT(unwanted.done && empty.done && cut_short.done && small.holds(payload_of(3, 100)));
        EXPECT(cluster.network().unmatched_sends(0) == 0 && cluster[1].unexpected_bytes() == 0);
        EXPECT(!cluster[0].channel().has_bulk_in_flight() && !cluster[1].channel().has_bulk_in_flight());
    }
}

TEST(only_so_many_messages_are_sent_ahead)
{
    Cluster cluster({0, 1}, sending_ahead);
    std::deque<Send> sends;
    for (int tag = 0; tag < 40; tag++) {
        sends.emplace_back(cluster, 0, 1, tag, payload_of(tag, 10 * KiB));
    }
    cluster.run_until_quiet();
    EXPECT(cluster.network().unmatched_sends(0) == 32);
    for (int tag = 39; tag >= 0; tag--) {
        const Receive receive(cluster, 1, 0, tag, 10 * KiB);
        cluster.run_until([&] { return receive.done && sends[tag].done; });
        EXPECT(receive.holds(sends[tag].bytes));
    }
}

TEST(a_request_for_a_transfer_that_was_not_offered_is_an_error)
{
    Cluster cluster({0, 1}, reading);
    channel::Channel& channel = cluster[1].channel();
    const channel::StripeRequest request = {.offer = channel::OfferId{7}, .size = 1};
    channel.send(channel.peer(PeerId(0)), channel::Kind::stripe_request, channel::as_packet(request));
    EXPECT_CONTAINS(error_of([&] { cluster.run_until_quiet(); }), "a transfer that is not under way");
}
