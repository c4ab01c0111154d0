// Which suspect paths of a running job are probed, when, and with what consequence.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

// Among eight nodes, start-up probes from n1 only to n2 and n5. Rank 0 is on n1, and rank 4 on n3.
constexpr rpc::PathSuspect first_use_of_n3 = {0, 4, false};

SimulatedJob::Loss between_n1_and_n3()
{
    return [](const auto& from, const auto& to) { return from.first == 1 && to.first == 3; };
}

std::size_t probes_sent(const SimulatedJob& job)
{
    std::size_t count = 0;
    for (const rpc::ProbeRequest& request : job.sent<rpc::ProbeRequest>()) {
        count += request.targets.size();
    }
    return count;
}

} // namespace

TEST(a_path_to_a_busy_peer_is_probed_ever_more_rarely_until_the_reports_pause)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    const auto report_for = [&](int seconds) {
        for (int second = 0; second < seconds; second++) {
            job.send_from(1, first_use_of_n3);
            job.run_for(1s);
        }
    };
    report_for(240); // probes after 0, 10, 30, 70, 130 and 190 s
    EXPECT(probes_sent(job) == 6);
    job.run_for(5min);
    report_for(15);
    EXPECT(probes_sent(job) == 8 && !job.end && job.reports.empty());
}

TEST(a_path_that_start_up_has_just_proved_or_that_stays_within_a_node_is_not_probed)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.send_from(1, rpc::PathSuspect{0, 2, false});
    job.send_from(1, rpc::PathSuspect{0, 1, false});
    job.run_for(1min);
    EXPECT(probes_sent(job) == 0);
}

TEST(the_trial_endpoints_are_closed_after_a_round)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.send_from(1, first_use_of_n3);
    job.run_for(1s);
    EXPECT(job.sent<rpc::OpenEndpoints>().size() == 2 && job.sent(rpc::Kind::close_endpoints).size() == 2);
}

TEST(a_path_that_is_dead_on_first_use_ends_the_job_after_two_probes_of_three_seconds)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.lose_all(between_n1_and_n3());
    job.send_from(1, first_use_of_n3);
    job.run_for(1min);
    EXPECT(probes_sent(job) == 2);
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 6s, 6100ms));
    EXPECT_CONTAINS(job.end->text, "n1 cannot reach n3");
    EXPECT(faults_of(job.logged.at(0)) == "port n1 ib0?, port n3 ib0?");
}

TEST(a_first_use_survives_a_flap_that_outlasts_one_probe)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.lose_all(between_n1_and_n3());
    job.send_from(1, first_use_of_n3);
    job.run_for(4s);
    job.lose_all(SimulatedJob::nowhere());
    job.run_for(1min);
    EXPECT(!job.end && job.reports.empty());
}

TEST(a_path_that_has_worked_gets_the_link_timeout_to_come_back)
{
    for (const Duration outage : {19s, 60s}) {
        SimulatedJob job(8, RailSetup::single);
        job.start();
        job.lose_all(between_n1_and_n3());
        job.send_from(1, rpc::PathSuspect{0, 4, true});
        job.run_for(outage);
        job.lose_all(SimulatedJob::nowhere());
        job.run_for(1min);
        EXPECT(job.end.has_value() == (outage > 20s));
        EXPECT(!job.end || is_between(job.end->time - SimulatedJob::started, 20s, 22s));
    }
}

TEST(a_first_use_during_a_known_outage_is_left_to_the_link_timeout)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.lose_all(SimulatedJob::at({3, "ib0"}));
    for (int second = 0; second < 15; second++) {
        job.send_from(1, first_use_of_n3);
        job.run_for(1s);
    }
    job.lose_all(SimulatedJob::nowhere());
    job.run_for(1min);
    EXPECT(!job.end);
}

TEST(a_trial_endpoint_that_cannot_be_opened_is_only_noted_for_the_status)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.fails_to_open = {{3, "ib0"}};
    for (int repeat = 0; repeat < 3; repeat++) {
        job.send_from(1, first_use_of_n3);
        job.run_for(15s);
    }
    EXPECT(!job.end && job.reports.empty());
    const std::string& obstacle = job.monitors().probe_obstacle();
    EXPECT_CONTAINS(obstacle, "n3 could not probe a stalled path: fi_endpoint: Cannot allocate memory");
    EXPECT(job.monitors().status().health_events == std::vector{obstacle});
}

TEST(a_stuck_path_is_probed_and_ends_the_job_once_its_nodes_have_lost_their_standby)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    job.unplug({3, "eno2"});
    job.run_for(1min);
    job.lose_all(between_n1_and_n3());
    job.send_from(1, rpc::PathSuspect{0, 4, true});
    job.run_for(1s);
    EXPECT(probes_sent(job) > 0 && !job.end);
    job.run_for(1min);
    EXPECT(job.end && job.end->text.starts_with("n1 cannot reach n3"));
}

TEST(a_round_is_dropped_when_all_ranks_have_finalized)
{
    SimulatedJob job(8, RailSetup::single);
    job.start();
    job.lose_all(between_n1_and_n3());
    job.send_from(1, first_use_of_n3);
    job.run_for(4s);
    job.monitors().pause();
    job.run_for(5min);
    EXPECT(!job.end && job.reports.empty());
}

TEST(every_suspect_path_is_probed_once_unless_the_job_has_a_standby_rail)
{
    for (const RailSetup rails : {RailSetup::single, RailSetup::standby}) {
        constexpr int nodes = 40;
        SimulatedJob job(nodes, rails);
        job.start();
        job.run_for(10s);
        job.messages.clear();
        for (Rank peer = 2; peer < 2 * nodes; peer += 2) {
            job.send_from(1, rpc::PathSuspect{0, peer, true});
        }
        job.run_for(1s);
        EXPECT(probes_sent(job) == (rails == RailSetup::single ? nodes - 1 : 0));
    }
}

TEST(a_batch_has_one_rail_one_timeout_and_at_most_sixteen_paths_at_any_node)
{
    std::mt19937 random(3);
    for (int trial = 0; trial < 20; trial++) {
        PathQueue queue;
        std::map<RailPath, bool> waiting;
        for (int count = 0; count < 400; count++) {
            const std::uint32_t from = random() % 3;
            const RailPath path = {std::uint8_t(random() % 2),
                                   {NodeId(from), 0, NodeId(3 + random() % 60), 0}};
            const bool has_worked = random() % 2 == 0;
            queue.add(path, has_worked);
            waiting[path] |= has_worked;
        }
        bool is_past_first_uses = false;
        while (const auto batch = queue.next_batch()) {
            EXPECT(!batch->paths.empty() && (batch->has_worked || !is_past_first_uses));
            is_past_first_uses = batch->has_worked;
            std::map<NodeId, int> loads;
            for (const plan::Path& path : batch->paths) {
                EXPECT(++loads[path.from] <= 16 && ++loads[path.to] <= 16);
                EXPECT(waiting.at({batch->rail, path}) == batch->has_worked);
                waiting.erase({batch->rail, path});
                queue.remove({batch->rail, path});
            }
        }
        EXPECT(waiting.empty());
    }
}
