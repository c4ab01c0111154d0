// Bulk transfers over several rails: striping, and what failover costs them.
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

constexpr NetworkModel tagged_rail = {.max_bulk = 4 * MiB};
const NetworkModel read_rail = tagged_rail.reading();

std::pair<long, long> transfers_by_rail(MultirailCluster& cluster)
{
    return {cluster.rail(0).bulk_transfers(), cluster.rail(1).bulk_transfers()};
}

// The first large message connects the second rail.
void connect_rails(MultirailCluster& cluster)
{
    cluster[0].send(1, MiB);
    cluster[1].send(0, MiB);
    EXPECT(cluster.finish());
}

} // namespace

TEST(only_large_transfers_are_striped_and_only_what_is_missing_is_sent_again)
{
    for (const NetworkModel& model : {tagged_rail, read_rail}) {
        MultirailCluster cluster({2, 2, {model, model}});
        connect_rails(cluster);
        const auto [first, second] = transfers_by_rail(cluster);
        const auto bytes_before = cluster[0].channel.traffic().rail_bytes;
        const auto sent_on = [&](int rail) {
            return (cluster[0].channel.traffic().rail_bytes[rail] - bytes_before[rail]) / KiB;
        };

        cluster[0].send(1, MiB);
        EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(first + 1, second + 1));
        EXPECT(sent_on(0) == 512 && sent_on(1) == 512);

        cluster.rail(1).drop_outgoing(0);
        cluster[0].send(1, MiB);
        cluster.after(10, [&] { cluster.disable_port(0, 1); });
        EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(first + 3, second + 2));
        EXPECT(sent_on(0) == 512 + 1024);

        cluster.rail(1).repair(0);
        cluster.enable_port(0, 1);
        cluster.run_for(20);
        cluster[0].send(1, 100 * KiB);
        EXPECT(cluster.finish());
        EXPECT(transfers_by_rail(cluster).first + transfers_by_rail(cluster).second == first + second + 6);
    }
}

TEST(a_receive_does_not_wait_for_a_busy_sender_to_connect_a_second_rail)
{
    MultirailCluster cluster({2, 2, {read_rail, read_rail}});
    cluster[0].busy_until = 100;
    cluster[0].send(1, MiB);
    cluster.run_for(10);
    EXPECT(cluster.unfinished == 1 && transfers_by_rail(cluster) == std::pair(2L, 0L));

    EXPECT(cluster.finish());
    cluster[0].busy_until = cluster.now() + 100;
    cluster[0].send(1, MiB);
    cluster.run_for(10);
    EXPECT(cluster.unfinished == 1 && transfers_by_rail(cluster) == std::pair(3L, 1L));
}

TEST(a_standby_adds_no_packet_and_no_step_to_a_read)
{
    const auto cost_with = [](std::vector<NetworkModel> rails) {
        MultirailCluster cluster({2, 1, std::move(rails)});
        cluster[0].send(1, MiB);
        while (cluster.unfinished != 0) {
            cluster.step();
        }
        EXPECT(cluster.rail(0).reads() == 1 && cluster.rail(0).bulk_transfers() == 1);
        return std::tuple(cluster[0].channel.traffic().network_packets,
                          cluster[1].channel.traffic().network_packets, cluster.now());
    };
    const auto alone = cost_with({read_rail});
    EXPECT(std::get<0>(alone) == 2 && std::get<1>(alone) == 1); // the RTS and the read; the FIN
    EXPECT(cost_with({read_rail, tagged_rail}) == alone);
}

TEST(the_keys_of_an_ended_generation_are_not_used)
{
    MultirailCluster cluster({2, 1, {read_rail, read_rail}});
    cluster[1].busy_until = 30;
    cluster[0].send(1, MiB);
    cluster.disable_port(0, 0);
    EXPECT(cluster.finish() && cluster.faults == 0 && cluster.given_up == 0);
    EXPECT(cluster.rail(1).bulk_transfers() == 1 && cluster.rail(0).reads() + cluster.rail(1).reads() == 0);

    cluster[0].send(1, MiB);
    EXPECT(cluster.finish() && cluster.rail(1).reads() == 1);
}

TEST(a_transfer_resumes_in_parts_on_a_rail_that_cannot_lock_it_whole_or_else_is_given_up)
{
    for (const Bytes max_pinned : {100 * KiB, Bytes{0}}) {
        MultirailCluster cluster({2, 1, {read_rail, {.max_bulk = MiB, .max_pinned = max_pinned}}});
        cluster[0].send(1, MiB);
        cluster.step();
        cluster.rail(0).drop_outgoing(0);
        cluster.after(10, [&] { cluster.disable_port(0, 0); });
        EXPECT(cluster.finish() && cluster.faults == 0);
        EXPECT(cluster.rail(1).bulk_transfers() == (max_pinned != 0 ? 16 : 0));
        EXPECT(cluster.given_up == (max_pinned != 0 ? 0 : 1));
    }
}

TEST(a_message_that_was_sent_ahead_is_requested_again_after_failover)
{
    MultirailCluster cluster({2, 1, {tagged_rail.sending_ahead(), tagged_rail}});
    cluster.rail(0).drop_outgoing(1);
    cluster[0].send(1, MiB);
    cluster.run_for(10);
    EXPECT(cluster.unfinished == 2 && cluster.rail(0).unmatched_sends(0) == 1);
    cluster.disable_port(1, 0);
    EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(1L, 1L));
}

TEST(reads_that_keep_completing_are_not_a_stall_and_one_that_does_not_is)
{
    MultirailCluster cluster({2, 1, {NetworkModel{.max_bulk = 256}.reading()}});
    const auto is_stalled = [&] {
        cluster.run_for(5);
        return !cluster[1].channel.check_stalls(Instant(cluster.now() * MultirailCluster::step_time)).empty();
    };
    cluster[0].send(1, MiB);
    for (int check = 0; check < 20; check++) {
        const std::uint32_t mark = cluster[1].channel.stall_mark(PeerId(0));
        EXPECT(!is_stalled() && (check == 0 || !cluster[1].channel.is_stalled_at(PeerId(0), mark)));
    }
    cluster.rail(0).drop_outgoing(0);
    cluster.run_for(10);
    const std::uint32_t mark = cluster[1].channel.stall_mark(PeerId(0));
    cluster.run_for(50);
    EXPECT(cluster[1].channel.is_stalled_at(PeerId(0), mark));
}
