// How a pair repairs its path, and whom that disturbs.
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

using Death = RailModel::Death;

std::vector<RailModel> every_kind_of_rail()
{
    std::vector<RailModel> models = {tcp_rail};
    for (const Death death : {Death::hangs, Death::fails, Death::reconnects}) {
        models.push_back({.death = death, .max_exposures = 1000});
    }
    return models;
}

} // namespace

TEST(a_new_connection_comes_before_another_rail)
{
    for (const RailModel& model : every_kind_of_rail()) {
        for (const Bytes size : {Bytes{8}, MiB}) {
            MultirailCluster cluster({2, 1, {model, model}});
            cluster.connect_all();
            cluster.rail(0).silence(0, 1);
            cluster[0].send(1, size);
            EXPECT(cluster.finish(6s) && cluster.generation(0, 1) == 1 &&
                   cluster.rail(1).links_opened(0) == 0);
            EXPECT(cluster.count_reports(Outcome::reconnected) == 1 && cluster.reports.size() == 1);
        }
    }
}

TEST(a_single_rail_survives_any_number_of_resets)
{
    for (const RailModel& model : every_kind_of_rail()) {
        MultirailCluster cluster({2, 1, {model}});
        for (int count = 0; count < 20; count++) {
            cluster.connect_all();
            cluster[0].send(1, MiB);
            cluster[1].send(0, 8);
            cluster.run_for(count * 20us);
            cluster.rail(0).reset(count % 2, 1 - count % 2, /*tells_other=*/count % 3 != 0);
            EXPECT(cluster.finish(10s));
        }
    }
}

TEST(a_path_is_repaired_while_both_ranks_compute)
{
    for (const RailModel& model : every_kind_of_rail()) {
        MultirailCluster cluster({2, 1, {model, model}});
        cluster.connect_all();
        cluster.cut(1, 0);
        cluster[0].send(1, MiB);
        cluster.compute(0, 1h);
        cluster.compute(1, 1h);
        EXPECT(cluster.run_until([&] { return cluster.counts.unfinished == 0; }, 12s));
    }
}

TEST(pairs_that_avoid_a_flapping_port_keep_their_links_and_never_wait)
{
    for (const RailModel& model : every_kind_of_rail()) {
        for (const bool uses_the_port : {false, true}) {
            MultirailCluster cluster({4, 1, {model, model}});
            cluster.connect_all();
            for (int turn = 0; turn < 1200; turn++) {
                if (turn % 200 == 0) {
                    cluster.cut(3, 0, 1s + turn * 10ms);
                }
                cluster[2].send(3, turn % 2 == 0 ? 8 : 20 * KiB);
                if (uses_the_port && turn % 5 == 0) {
                    cluster[0].send(3, 200);
                }
                cluster[0].send(1, 20 * KiB);
                cluster[1].send(0, 8);
                cluster.run_for(100ms);
                EXPECT(cluster.unfinished_between(0, 1) == 0);
            }
            EXPECT(cluster.finish() && cluster.generation(2, 3) != 0);
            EXPECT(cluster.generation(0, 1) == 0);
            EXPECT(cluster.rail(0).links_opened(0) == 1 && cluster.rail(0).links_opened(1) == 1);
        }
    }
}

TEST(a_standby_is_open_only_while_it_is_needed_and_the_first_rail_is_taken_back)
{
    for (const RailModel& model : every_kind_of_rail()) {
        for (const bool is_advised : {false, true}) {
            MultirailCluster cluster({2, 1, {model, model}});
            cluster.connect_all();
            EXPECT(cluster.rail(1).links_opened(0) == 0);

            cluster.cut(1, 0, 12s);
            cluster.advise(1, 0, is_advised ? Advice::avoid : Advice::use);
            cluster[0].send(1, 20 * KiB);
            EXPECT(cluster.finish(is_advised ? 1s : 10s) && cluster.rail(1).counts.bulk_transfers == 1);

            cluster.run_for(12s);
            cluster.advise(1, 0, Advice::use);
            cluster.run_for(15s);
            cluster[0].send(1, 20 * KiB);
            EXPECT(cluster.finish(1s) && cluster.rail(0).counts.bulk_transfers == 1);
            EXPECT(!cluster.rail(1).is_open(0) && !cluster.rail(1).is_open(1));
        }
    }
}

TEST(two_jobs_find_their_common_standby_though_they_number_it_differently)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({.rails = {model, model, model}, .has_separate_jobs = true});
        cluster.connect_all();
        cluster.cut(0, 0);
        cluster[0].send(1, MiB);
        cluster[1].send(0, MiB);
        EXPECT(cluster.finish(10s));
        EXPECT(cluster.packet_rail(0, 1) == 1 && cluster.packet_rail(1, 0) == 1);
        EXPECT(cluster[1].peer(0).stream.route().rail == 2);
    }
}

TEST(a_pair_with_no_working_rail_gives_up_after_the_link_timeout_and_says_why)
{
    for (const RailModel& model : every_kind_of_rail()) {
        for (const int rails : {1, 2}) {
            MultirailCluster cluster({.rails = std::vector(rails, model), .link_timeout = 20s});
            cluster.connect_all();
            for (int rail = 0; rail < rails; rail++) {
                cluster.cut(1, rail);
            }
            cluster[0].send(1, 8);
            const Instant began = cluster.now();
            const std::string error = error_of([&] { cluster.finish(); });
            EXPECT_CONTAINS(error, "nothing has reached rank ");
            EXPECT_CONTAINS(error, "though it is running");
            EXPECT(cluster.now() - began > 20s && cluster.now() - began < 45s);
            EXPECT(cluster.count_reports(Outcome::stuck) != 0);
        }
    }
}

TEST(a_peer_that_is_stopped_during_a_repair_is_awaited_beyond_the_link_timeout)
{
    for (const RailModel& model : every_kind_of_rail()) {
        MultirailCluster cluster({.rails = {model}, .link_timeout = 5s});
        cluster.connect_all();
        cluster[0].send(1, MiB);
        cluster.run_for(200us);
        cluster.rail(0).reset(0, 1);
        cluster.stop(1, 100s);
        EXPECT(cluster.finish(110s));
    }
}

TEST(a_rank_moves_to_the_nic_that_the_hub_advises)
{
    for (const RailModel& model : every_kind_of_rail()) {
        MultirailCluster cluster({3, 1, {model}});
        cluster.connect_all();
        cluster.cut(1, 0);
        cluster[0].send(1, MiB);
        cluster[1].send(2, MiB);
        cluster.run_for(500ms);
        cluster.advise(1, 0, Advice::use, /*nic=*/1);
        EXPECT(cluster.finish(4s) && cluster.rail(0).port(1, 1).bytes > 2 * MiB);
        EXPECT(cluster.generation(0, 2) == 0);
    }
}

TEST(a_write_that_was_aborted_cannot_land_after_its_retry)
{
    for (const RailModel& model : every_kind_of_rail()) {
        MultirailCluster cluster({2, 1, {model, model}});
        for (int count = 0; count < 10; count++) {
            cluster[0].put(1); // which fetches a key
            EXPECT(cluster.finish());
            cluster[0].put(1);
            cluster[0].put(1);
            cluster.rail(0).reset(0, 1);
            EXPECT(cluster.finish());
            cluster.run_for(40s);
            cluster[1].check_window();
        }
        EXPECT(cluster.finish() && cluster.counts.aborted_puts == 10 &&
               cluster.rail(0).counts.late_writes == 10);
    }
}

TEST(a_rail_that_cannot_be_opened_at_the_start_is_used_once_it_can)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({.active_rails = 2, .rails = {model, model}, .failing_opens = 2});
        cluster[0].send(1, MiB);
        EXPECT(cluster.finish(1s) && cluster.rail(1).counts.bulk_transfers == 0);
        for (int count = 0; count < 5; count++) {
            cluster.run_for(1s);
            cluster[0].send(1, MiB);
            EXPECT(cluster.finish(1s));
        }
        EXPECT(cluster.rail(1).counts.bulk_transfers != 0);
    }
}

TEST(with_no_routes_a_failed_transfer_ends_the_job)
{
    MultirailCluster cluster({.rails = {{.death = Death::fails, .max_exposures = 1}}, .has_routes = false});
    cluster.connect_all();
    cluster[0].send(1, MiB);
    EXPECT(cluster.run_until([&] { return cluster.rail(0).counts.reads != 0; }));
    cluster.rail(0).reset(1, 0);
    EXPECT_CONTAINS(error_of([&] { cluster.finish(); }), "a transfer has failed");
}

TEST(a_send_completes_though_the_ack_of_its_nic_is_lost)
{
    // Rank 1 sends its packets on the second rail. The sizes are for a zero-copy packet, and for sending
    // ahead.
    const RailModel model = {.max_copied = KiB, .sends_ahead = true};
    for (const Bytes size : {4 * KiB, 10 * KiB}) {
        MultirailCluster cluster({2, 2, {model, model}});
        cluster.connect_all();
        cluster.cut(1, 0, 1h, Cut::outgoing);
        cluster[0].send(1, size);
        cluster.run_for(1ms);
        cluster[1].send(0, 8);
        cluster.run_for(1ms);
        EXPECT(cluster.counts.unfinished == 1 && cluster.finish(10s));
    }
}

TEST(a_repaired_pair_does_not_wait_for_a_stopped_peer_that_holds_half_of_the_send_ring)
{
    MultirailCluster cluster({3, 1, {{.send_memory = 64 * KiB}}});
    for (const Rank to : {1, 0}) {
        cluster[1 - to].send(to, 8);
    }
    EXPECT(cluster.finish());
    cluster.stop(2, 1h);
    cluster.rail(0).silence(0, 1);
    cluster[0].send(1, KiB);
    for (int count = 0; count < 20; count++) {
        cluster[0].send(2, KiB);
    }
    cluster.run_for(8s);
    cluster[0].send(1, KiB);
    cluster.run_for(1s);
    EXPECT(cluster.unfinished_between(0, 1) == 0);
}

TEST(puts_need_no_repair_between_ranks_whose_packets_take_different_rails)
{
    MultirailCluster cluster({2, 2});
    for (int count = 0; count < 10; count++) {
        cluster[0].put(1);
        cluster[1].put(0);
    }
    EXPECT(cluster.finish() && cluster.packet_rail(0, 1) != cluster.packet_rail(1, 0) &&
           cluster.repairs() == 0);
}

TEST(one_repair_is_enough_on_a_path_with_a_long_round_trip)
{
    for (RailModel model : {tcp_rail, rdma_rail}) {
        model.latency = 150ms;
        MultirailCluster cluster({2, 1, {model}});
        cluster.connect_all();
        cluster.rail(0).silence(0, 1);
        cluster.connect_all();
        cluster.run_for(5s);
        EXPECT(cluster.repairs() == 1);
    }
}
