// Bulk transfers over several rails: striping, and what failover costs them.
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

constexpr RailModel gpu_rail = {.max_bulk = 128 * KiB, .max_exposures = 1000, .reaches_gpus = true};

// The GPUs of the sender and of the receiver.
constexpr std::pair<link::OptionalGpu, link::OptionalGpu> gpu_ends[] = {{0, 1}, {0, {}}, {{}, 1}};

std::pair<long, long> transfers_by_rail(MultirailCluster& cluster)
{
    return {cluster.rail(0).counts.bulk_transfers, cluster.rail(1).counts.bulk_transfers};
}

// Rank 1 has then posted its stripes, and none has arrived.
void begin_transfer(MultirailCluster& cluster)
{
    const long before = cluster.rail(0).counts.bulk_transfers;
    cluster[0].send(1, MiB);
    EXPECT(cluster.run_until([&] { return cluster.rail(0).counts.bulk_transfers != before; }));
}

} // namespace

TEST(only_large_transfers_are_striped_and_only_what_is_missing_is_sent_again)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({.active_rails = 2, .rails = {model, model}, .has_stripe_rails = true});
        cluster[0].send(1, MiB); // which connects the second rail
        EXPECT(cluster.finish());
        const auto [first, second] = transfers_by_rail(cluster);
        const auto bytes_before = cluster[0].channel.traffic().rail_bytes;
        const auto sent_on = [&](int rail) {
            return (cluster[0].channel.traffic().rail_bytes[rail] - bytes_before[rail]) / KiB;
        };

        cluster[0].send(1, MiB);
        EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(first + 1, second + 1));
        EXPECT(sent_on(0) == 512 && sent_on(1) == 512);

        cluster[0].send(1, 100 * KiB);
        EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(first + 2, second + 1));

        cluster.cut(0, 1);
        cluster[0].send(1, MiB);
        cluster.run_for(50ms);
        cluster.advise(0, 1, Advice::avoid);
        EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(first + 4, second + 2));
        EXPECT(sent_on(0) == 512 + 100 + 1024);
    }
}

TEST(a_receive_does_not_wait_for_a_stopped_sender_to_connect_a_second_rail)
{
    MultirailCluster cluster({.active_rails = 2, .has_stripe_rails = true});
    cluster.connect_all();
    for (const auto& expected : {std::pair(2L, 0L), std::pair(3L, 1L)}) {
        cluster[0].send(1, MiB);
        cluster.stop(0, 5s);
        cluster.run_for(10ms);
        EXPECT(cluster.counts.unfinished == 1 && transfers_by_rail(cluster) == expected);
        EXPECT(cluster.finish());
    }
}

TEST(a_standby_adds_no_packet_and_no_time_to_a_read)
{
    const auto cost_with = [](std::vector<RailModel> rails) {
        MultirailCluster cluster({2, 1, std::move(rails)});
        cluster[0].send(1, MiB);
        EXPECT(cluster.run_until([&] { return cluster.counts.unfinished == 0; }));
        EXPECT(cluster.rail(0).counts.reads == 1 && cluster.rail(0).counts.bulk_transfers == 1);
        return std::tuple(cluster[0].channel.traffic().network_packets,
                          cluster[1].channel.traffic().network_packets, cluster.now());
    };
    const auto alone = cost_with({rdma_rail});
    EXPECT(std::get<0>(alone) == 2 && std::get<1>(alone) == 1); // the RTS and the read; the FIN
    EXPECT(cost_with({rdma_rail, tcp_rail}) == alone);
}

TEST(the_keys_of_an_ended_generation_are_not_used)
{
    MultirailCluster cluster({});
    cluster.cut(0, 0);
    cluster[0].send(1, MiB);
    cluster.advise(0, 0, Advice::avoid);
    EXPECT(cluster.finish() && cluster.counts.given_up == 0 &&
           transfers_by_rail(cluster) == std::pair(0L, 1L));
    EXPECT(cluster.rail(1).counts.reads == 0);

    cluster[0].send(1, MiB);
    EXPECT(cluster.finish() && cluster.rail(1).counts.reads == 1);
}

TEST(a_transfer_resumes_in_parts_on_a_rail_that_cannot_lock_it_whole_or_else_is_given_up)
{
    for (const Bytes max_pinned : {100 * KiB, Bytes{0}}) {
        MultirailCluster cluster({2, 1, {rdma_rail, {.max_pinned = max_pinned}}});
        begin_transfer(cluster);
        cluster.cut(0, 0);
        cluster.advise(0, 0, Advice::avoid);
        EXPECT(cluster.finish());
        EXPECT(cluster.rail(1).counts.bulk_transfers == (max_pinned != 0 ? 16 : 0));
        EXPECT(cluster.counts.given_up == (max_pinned != 0 ? 0 : 1));
    }
}

TEST(a_message_that_was_sent_ahead_is_requested_again_after_failover)
{
    MultirailCluster cluster({2, 1, {{.kind = RailModel::Kind::tcp, .sends_ahead = true}, tcp_rail}});
    cluster.connect_all();
    cluster.cut(1, 0, 1h, Cut::outgoing);
    cluster[0].send(1, MiB);
    cluster.run_for(50ms);
    EXPECT(cluster.counts.unfinished == 2 && cluster.rail(0).counts.sent_ahead == 1);
    EXPECT(cluster.finish() && transfers_by_rail(cluster) == std::pair(1L, 1L));
}

TEST(reads_that_keep_completing_are_not_a_stall_and_one_that_does_not_is)
{
    MultirailCluster cluster({2, 1, {{.speed = 20e3, .max_bulk = 256, .max_exposures = 1}}});
    cluster[0].send(1, MiB);
    for (int check = 0; check < 10; check++) {
        const std::uint32_t mark = cluster[1].channel.stall_mark(PeerId(0));
        cluster.run_for(500ms);
        EXPECT(cluster[1].stall_reports == 0 && !cluster[1].channel.is_stalled_at(PeerId(0), mark));
    }
    cluster.cut(0, 0);
    cluster.run_for(500ms);
    const std::uint32_t mark = cluster[1].channel.stall_mark(PeerId(0));
    cluster.run_for(2s);
    EXPECT(cluster[1].stall_reports == 1 && cluster[1].channel.is_stalled_at(PeerId(0), mark));
}

TEST(gpu_memory_at_either_end_is_read_in_place_over_all_rails)
{
    for (const auto& ends : gpu_ends) {
        MultirailCluster cluster({.active_rails = 2, .rails = {gpu_rail, gpu_rail}});
        std::tie(cluster[0].gpu, cluster[1].gpu) = ends;
        cluster[0].send(1, MiB);
        EXPECT(cluster.finish() && cluster.counts.given_up == 0);
        const SimulatedRail::Counts& first = cluster.rail(0).counts;
        const SimulatedRail::Counts& second = cluster.rail(1).counts;
        EXPECT(first.reads + second.reads == 8 && first.bulk_transfers + second.bulk_transfers == 8);
        EXPECT(first.gpu_exposures + second.gpu_exposures == (ends.first ? 2 : 0));
        EXPECT(first.gpu_reads + second.gpu_reads == (ends.second ? 8 : 0));
    }
}

TEST(the_rest_of_a_transfer_with_gpu_memory_is_given_up_after_failover_and_never_requested)
{
    for (const auto& ends : gpu_ends) {
        for (const RailModel& standby : {tcp_rail, gpu_rail}) {
            RailModel slow = gpu_rail;
            slow.speed = 1e6;
            MultirailCluster cluster({2, 1, {slow, standby}});
            std::tie(cluster[0].gpu, cluster[1].gpu) = ends;
            begin_transfer(cluster);
            cluster.run_for(500ms); // about half of it
            cluster.cut(0, 0);
            cluster.advise(0, 0, Advice::avoid);
            EXPECT(cluster.finish() && cluster.counts.given_up == 1);
            EXPECT(cluster.rail(1).counts.bulk_transfers == 0);
            EXPECT(cluster[0].channel.reaches_device_memory(cluster[0].peer(1)) == standby.reaches_gpus);
        }
    }
}

TEST(gpu_memory_that_cannot_be_exposed_leaves_no_offer_behind)
{
    MultirailCluster cluster({2, 1, {{.sends_ahead = true, .reaches_gpus = true}}});
    const std::vector<std::byte> memory(MiB);
    channel::BulkSender& sender = cluster[0].channel.bulk_sender();
    EXPECT(sender.try_open_in_gpu(cluster[0].peer(1), memory, 0, nullptr) == channel::OfferId::none);
    EXPECT(!sender.has_offers());

    cluster.connect_all();
    cluster[0].send(1, MiB); // in host memory, with the same slot
    EXPECT(cluster.finish() && cluster.counts.given_up == 0 && cluster.rail(0).counts.sent_ahead == 1);
}
