// Telling a faulty or slow path from one that is healthy.
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::unit;

namespace {

bool is_undisturbed(MultirailCluster& cluster)
{
    return cluster.reports.empty() && cluster.repairs() == 0 && cluster.closings() == 0;
}

// Rank 0 has large messages for rank 1 all the time, unless the path becomes fast.
void stream_for(MultirailCluster& cluster, Duration time)
{
    for (int count = 0; count < 16; count++) {
        cluster[0].send(1, MiB);
    }
    cluster.run_for(time);
}

} // namespace

TEST(healthy_runs_with_ranks_that_compute_or_are_stopped_report_and_repair_nothing)
{
    for (unsigned seed = 1; seed <= 200; seed++) {
        RailModel model = seed % 2 == 0 ? tcp_rail : rdma_rail;
        model.jitter = seed % 3 * 1ms;
        model.sends_ahead = seed % 4 == 0;
        MultirailCluster cluster({.ranks = 3,
                                  .active_rails = 1 + int(seed / 4 % 2),
                                  .rails = {model, model},
                                  .seed = seed,
                                  .max_receive_delay = seed % 5 == 0 ? 20s : 0s});
        Timeline& dice = cluster.timeline;
        for (int count = 0; count < 30; count++) {
            const Rank rank = dice.below(3);
            const Rank to = (rank + 1 + dice.below(2)) % 3;
            const Bytes size = dice.below(count % 4 == 0 ? 600 * KiB : 100);
            const Duration away = dice.up_to(dice.happens(80) ? 2s : 90s);
            cluster.in_program(rank, dice.up_to(10s), [=, &cluster] {
                count % 5 == 1 ? cluster[rank].put(to) : cluster[rank].send(to, size);
                cluster.stop(count % 3 == 0 ? rank : to, count % 4 < 2 ? away : 0s);
                cluster.compute(rank, count % 4 == 2 ? away : 0s);
            });
        }
        cluster.run_for(10s);
        ck_assert_msg(cluster.finish(1h) && is_undisturbed(cluster), "seed %u", seed);
    }
}

TEST(ranks_that_run_for_only_a_moment_each_second_report_and_repair_nothing)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({2, 1, {model, model}});
        for (int turn = 0; turn < 200; turn++) {
            cluster[turn % 2].send(1 - turn % 2, turn % 3 == 0 ? MiB : 8);
            cluster.stop(1 - turn % 2, 500ms);
            cluster.run_for(1ms);
            cluster.stop(turn % 2, 499ms);
            cluster.run_for(499ms);
        }
        EXPECT(cluster.finish() && is_undisturbed(cluster));
    }
}

TEST(a_transfer_that_takes_half_a_minute_on_a_slow_network_is_no_fault)
{
    for (RailModel model : {tcp_rail, rdma_rail}) {
        model.speed = 140e3;
        MultirailCluster cluster({2, 1, {model, model}});
        const Instant began = cluster.now();
        cluster[0].send(1, 4 * MiB);
        cluster.run_for(1s);
        cluster[0].send(1, 8);
        cluster[1].send(0, 8);
        EXPECT(cluster.finish() && cluster.now() - began > 25s && is_undisturbed(cluster));
    }
}

TEST(a_slow_or_lossy_path_is_reported_and_is_left_only_for_a_faster_rail)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        for (const bool is_lossy : {false, true}) {
            for (const bool is_standby_faster : {false, true}) {
                RailModel standby = model;
                standby.speed = is_standby_faster ? model.speed : 100e3;
                MultirailCluster cluster({2, 1, {model, standby}});
                cluster.connect_all();
                cluster.rail(0).port(1).loss_percent = is_lossy ? 30 : 0;
                cluster.rail(0).port(1).rate = is_lossy ? 0 : 500e3;
                stream_for(cluster, 10s);
                EXPECT(cluster.reports.size() == 1 || cluster.reports.size() == 2); // at most one at each end
                const channel::PathFault& fault = cluster.reports[0].fault;
                EXPECT(fault.cause == channel::PathFault::Cause::slow && fault.rail == 0);
                EXPECT_CONTAINS(fault.detail,
                                is_lossy && model.is_tcp() ? "of its packets are resent" : "MB/s");
                EXPECT(cluster.reports[0].outcome == (is_standby_faster ? Outcome::left : Outcome::stayed));
                EXPECT(cluster.packet_rail(0, 1) == (is_standby_faster ? 1 : 0));
            }
        }
    }
}

TEST(a_path_that_is_slow_only_because_a_port_is_busy_is_not_reported)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        for (const Rank shared : {0, 1}) {
            MultirailCluster cluster({2, 1, {model, model}});
            cluster.rail(0).port(shared).rate = 500e3;
            cluster.rail(0).port(shared).other_traffic = 0.9 * model.speed;
            stream_for(cluster, 20s);
            EXPECT(is_undisturbed(cluster));
        }
    }
}

TEST(a_silent_connection_is_found_though_its_port_is_busy)
{
    for (const RailModel& model : {tcp_rail, rdma_rail}) {
        MultirailCluster cluster({2, 1, {model}});
        cluster.connect_all();
        cluster.rail(0).port(0).other_traffic = cluster.rail(0).port(1).other_traffic = 0.9 * model.speed;
        cluster.rail(0).silence(0, 1);
        cluster[0].send(1, MiB);
        EXPECT(cluster.finish(10s));
    }
}

TEST(a_message_that_is_sent_ahead_is_not_taken_for_lost_while_it_is_unmatched)
{
    const RailModel model = {.kind = RailModel::Kind::tcp, .sends_ahead = true};
    MultirailCluster cluster({.rails = {model}, .max_receive_delay = 60s});
    cluster.connect_all();
    for (int count = 0; count < 10; count++) {
        cluster[0].send(1, 100 * KiB);
    }
    EXPECT(cluster.finish(61s) && cluster.rail(0).counts.sent_ahead == 10);
    EXPECT(is_undisturbed(cluster) && cluster[0].stall_reports == 0);
}
