// What the hub makes of the ranks' reports about their paths: which lines, and which disabled ports.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

using Cause = rpc::PathEvent::Cause;
using Outcome = rpc::PathEvent::Outcome;
using NicPorts = std::vector<plan::NicPort>;

rpc::PathEvent left(int node, int peer)
{
    return SimulatedJob::path_event(node, peer, Outcome::left);
}

rpc::PathEvent reconnected(int node, int peer)
{
    return SimulatedJob::path_event(node, peer, Outcome::reconnected, Cause::lost);
}

rpc::PathEvent stuck(int node, int peer)
{
    rpc::PathEvent event = SimulatedJob::path_event(node, peer, Outcome::stuck);
    event.now_on = {};
    return event;
}

plan::NicPort ib0_on(int node)
{
    return {NodeId(node - 1)};
}

} // namespace

TEST(new_connections_get_one_line_for_a_pair_of_ports_however_often_they_are_needed)
{
    for (const RailSetup rails : {RailSetup::single, RailSetup::standby}) {
        SimulatedJob job(4, rails);
        job.start();
        for (int reset = 0; reset < 10; reset++) {
            job.report(reset % 2 == 0 ? reconnected(2, 1) : reconnected(1, 2));
            job.run_for(reset * 20s + 1s);
        }
        const std::string line =
            "data was lost between ib0 on n1 and ib0 on n2; traffic continues on new connections";
        EXPECT_TEXT(job.printed(), line + "\n");
        EXPECT(job.monitors().status().health_events == std::vector{line});
        EXPECT(job.logged.at(0).kind == history::EventKind::reconnected && job.logged[0].faults.empty());
        job.report(reconnected(3, 4));
        job.run_for(1s);
        EXPECT(job.reports.size() == 2);
    }
}

TEST(new_connections_after_a_short_flap_are_recorded_and_raise_no_alarm)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.unplug({2, "ib0"});
    job.run_for(2s);
    job.plug_in({2, "ib0"});
    job.run_for(1s);
    job.report(reconnected(4, 2));
    job.run_for(1min);
    EXPECT(job.reports.empty() && job.logged.size() == 1 &&
           job.monitors().status().health_events.size() == 1);
    job.report(reconnected(4, 2));
    job.run_for(1s);
    EXPECT(job.reports.size() == 1);
}

TEST(a_slow_path_with_no_faster_rail_is_named_once)
{
    SimulatedJob job(2, RailSetup::single);
    job.start();
    rpc::PathEvent slow = SimulatedJob::path_event(2, 1, Outcome::stayed, Cause::slow);
    slow.detail = "it carries 1.2 MB/s";
    for (int repeat = 0; repeat < 3; repeat++) {
        job.report(slow);
        job.run_for(5min);
    }
    EXPECT_TEXT(job.printed(), "traffic is slow between ib0 on n1 and ib0 on n2 (it carries 1.2 MB/s); the "
                               "job has no faster rail\n");
}

TEST(one_failed_path_has_both_ends_named_once_and_disables_nothing)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    for (int retry = 0; retry < 6; retry++) {
        job.report(left(3, 1));
        job.report(left(1, 3));
        job.run_for(5s * (1 << retry));
    }
    EXPECT_TEXT(job.printed(),
                "traffic stalled between ib0 on n1 and ib0 on n3; traffic continues on eno2\n");
    EXPECT(job.reports[0].time - SimulatedJob::started == 1501ms && job.advice().size() == 2);
    EXPECT(job.logged.at(0).kind == history::EventKind::changed_rails);
    EXPECT_TEXT(faults_of(job.logged[0]), "port n1 ib0?, port n3 ib0?");
}

TEST(peers_in_other_jobs_are_named_and_never_get_a_port_of_this_job_disabled)
{
    SimulatedJob job(1, RailSetup::standby);
    job.start();
    rpc::PathEvent event = left(1, 1);
    event.peer_port.reset();
    for (int rank = 0; rank < 3; rank++) {
        event.peer = fmt::format("rank {} of another job on n4", rank);
        job.report(event);
        job.run_for(2s);
    }
    EXPECT_TEXT(
        job.printed(),
        "traffic stalled between ib0 on n1 and rank 0 of another job on n4; traffic continues on eno2\n");
    EXPECT(job.latest_advice().disabled.empty());
}

TEST(one_bad_port_among_ten_thousand_nodes_gives_one_line_and_is_the_only_one_disabled)
{
    constexpr int nodes = 10'000;
    std::mt19937 random(5);
    SimulatedJob job(nodes, RailSetup::standby);
    job.start();
    job.lose_all(SimulatedJob::at({77, "ib0"}));
    for (int node = 1; node <= nodes; node++) {
        if (node != 77) {
            job.after(1s + 1ms * (random() % 3000), [&job, node] { job.report(left(node, 77)); });
        }
    }
    job.run_for(5s);
    EXPECT(job.reports.size() == 1 &&
           job.reports[0].text.starts_with("traffic stalled between ib0 on n77 and "));
    EXPECT(job.reports[0].text.ends_with(" other ports; traffic continues on eno2"));
    EXPECT(job.advice().size() == 3 && job.latest_advice().disabled == NicPorts{ib0_on(77)});
}

TEST(one_fault_gives_one_line_and_one_disabled_port_in_whatever_order_its_signs_come)
{
    std::mt19937 random(6);
    for (int trial = 0; trial < 200; trial++) {
        const int nodes = 3 + random() % 6;
        const int victim = 1 + random() % nodes;
        SimulatedJob job(nodes, trial % 2 == 0 ? RailSetup::standby : RailSetup::active);
        job.start();
        job.lose_all(SimulatedJob::at({victim, "ib0"}));
        if (random() % 2 == 0) {
            job.after(1ms * (random() % 3000), [&] { job.unplug({victim, "ib0"}); });
        }
        for (int node = 1; node <= nodes; node++) {
            if (node != victim && random() % 3 != 0) {
                const rpc::PathEvent event = random() % 2 == 0 ? left(node, victim) : left(victim, node);
                job.after(1ms * (random() % 6000), [&job, event] { job.report(event); });
            }
        }
        job.run_for(1min);
        ck_assert_msg(job.reports.size() == 1 && !job.end, "trial %d: %s", trial, job.printed().c_str());
        EXPECT_CONTAINS(job.printed(), fmt::format("ib0 on n{}", victim));
        for (const rpc::RailAdvice& advice : job.advice()) {
            EXPECT(advice.routing.disabled.empty() || advice.routing.disabled == NicPorts{ib0_on(victim)});
        }
        EXPECT(job.latest_advice().disabled.size() == 1);
    }
}

TEST(a_healthy_port_is_not_blamed_for_its_paths_to_two_bad_ones)
{
    SimulatedJob job(6, RailSetup::standby);
    job.start();
    for (const int healthy : {1, 4, 5}) {
        job.report(left(healthy, 2));
        job.report(left(healthy, 3));
    }
    job.run_for(1s);
    job.report(left(6, 2));
    job.report(left(6, 3));
    job.run_for(1s);
    EXPECT(job.reports.size() == 1 && job.latest_advice().disabled == NicPorts{ib0_on(2), ib0_on(3)});
}

TEST(a_port_that_ranks_have_left_is_held_and_taken_back_once_it_passes_a_probe)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.loses_probes = SimulatedJob::at({2, "ib0"});
    job.report(left(1, 2));
    job.report(left(3, 2));
    job.run_for(1min);
    EXPECT(job.latest_advice().disabled == NicPorts{ib0_on(2)});
    job.loses_probes = SimulatedJob::nowhere();
    job.run_for(2min);
    EXPECT_TEXT(job.printed(),
                "traffic stalled between ib0 on n2 and 2 other ports; traffic continues on eno2\n"
                "ib0 on n2 works again, and the job has taken it back\n");
}

TEST(a_stuck_pair_is_sent_to_other_nics_and_its_healthy_end_is_soon_taken_back)
{
    SimulatedJob job(4, RailSetup::two_nics);
    job.start();
    job.loses_probes = SimulatedJob::at({2, "ib0"});
    job.report(stuck(1, 2));
    job.run_for(2s);
    job.report(stuck(3, 2));
    job.run_for(2s);
    EXPECT_TEXT(job.printed(), "traffic stalled between ib0 on n1 and ib0 on n2; traffic continues on ib1\n");
    EXPECT(job.latest_advice().disabled == NicPorts{ib0_on(1), ib0_on(2)});
    job.run_for(2min);
    EXPECT(job.latest_advice().disabled == NicPorts{ib0_on(2)});
}

TEST(a_nodes_last_nic_does_not_get_one_peer_after_another_disabled)
{
    SimulatedJob job(6, RailSetup::two_nics);
    job.start();
    job.unplug({2, "ib1"});
    for (const int healthy : {1, 3, 4}) {
        job.report(stuck(healthy, 2));
        job.run_for(2s);
    }
    EXPECT(job.latest_advice().disabled == NicPorts{ib0_on(1), {NodeId{1}, 0, 1}});
}

TEST(pairs_that_are_stuck_on_every_rail_appear_only_in_the_status)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.report(stuck(1, 2));
    job.report(stuck(3, 2));
    job.run_for(2s);
    EXPECT(job.reports.empty() && job.latest_advice().disabled.empty());
    EXPECT_CONTAINS(job.monitors().status().health_events.at(0), "new connections have failed on every rail");
}

TEST(a_job_that_ends_right_after_a_move_still_gets_its_line)
{
    for (const bool is_report_first : {true, false}) {
        SimulatedJob job(2, RailSetup::standby);
        job.start();
        job.after(is_report_first ? 5ms : 0ms, [&] { job.monitors().pause(); });
        job.report(left(1, 2));
        job.run_for(5ms);
        EXPECT(job.reports.size() == 1 && job.logged.size() == 1);
    }
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.report(left(1, 2));
    job.unplug({2, "ib0"});
    job.run_for(2ms);
    job.monitors().pause();
    job.flush();
    EXPECT_TEXT(job.printed(), "ib0 on n2 has no carrier; traffic continues on eno2\n");
}

TEST(a_report_about_a_port_that_is_not_in_the_plan_is_ignored)
{
    SimulatedJob job(2, RailSetup::single);
    job.start();
    job.report(reconnected(1, 9));
    job.report(left(1, 2));
    job.run_for(1s);
    EXPECT(job.reports.empty() && !job.end);
}
