// What becomes of a job on a single rail when its network fails. The times and texts are the manual's.
// The hub times an outage in ticks of half a second from the last heartbeat, so those times have some slack.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

TEST(a_healthy_job_hears_nothing_from_the_hub_once_its_heartbeats_are_steady)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.messages.clear();
    job.run_for(10min);
    EXPECT(job.messages.empty() && job.reports.empty() && !job.end);
}

TEST(a_link_that_stays_down_ends_the_job_at_the_link_timeout_and_both_ends_are_shown)
{
    SimulatedJob job(2, RailSetup::single);
    job.start();
    job.unplug({2, "ib0"});
    job.run_for(1min);
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 19s, 21s));
    EXPECT_CONTAINS(job.end->text, "ib0 on n2 has no carrier; after 20 s, the job has been ended\n"
                                   "  n2  ranks 2-3  ib0  10.2.0.2  has no carrier; no error counter rose\n"
                                   "  n1  ranks 0-1  ib0  10.2.0.1  is up; no error counter rose\n");
}

TEST(outages_that_are_shorter_than_the_link_timeout_never_end_the_job)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 20; trial++) {
        const int nodes = 2 + random() % 5;
        SimulatedJob job(nodes, RailSetup::single);
        job.start();
        for (int outage = 0; outage < 4; outage++) {
            const SimulatedJob::Nic nic = {1 + random() % nodes, "ib0"};
            random() % 2 == 0 ? job.unplug(nic) : job.lose_all(SimulatedJob::at(nic));
            job.run_for(1ms * (random() % 18'000));
            job.plug_in(nic);
            job.lose_all(SimulatedJob::nowhere());
            job.run_for(2s + 1ms * (random() % 5'000));
        }
        job.run_for(1min);
        EXPECT(!job.end && job.reports.empty() && !job.monitors().has_outage());
    }
}

TEST(a_silent_nic_is_named_at_the_link_timeout_if_its_partners_reach_other_nodes)
{
    std::mt19937 random(2);
    for (int trial = 0; trial < 20; trial++) {
        const int nodes = 3 + random() % 10;
        const int victim = 1 + random() % nodes;
        SimulatedJob job(nodes, RailSetup::single);
        job.start();
        job.run_for(1ms * (random() % 500));
        const Duration cut_at = job.elapsed;
        job.lose_all(SimulatedJob::at({victim, "ib0"}));
        job.run_for(1min);
        EXPECT(job.end && is_between(job.end->time - cut_at, 19s, 22s));
        EXPECT(job.end->text.starts_with("ib0 on n" + std::to_string(victim) + " has fallen silent"));
    }
}

TEST(silence_between_two_nodes_takes_five_and_a_half_seconds_however_short_the_timeout_is)
{
    SimulatedJob job(2, RailSetup::single, 3s);
    job.start();
    job.lose_all(SimulatedJob::at({2, "ib0"}));
    job.run_for(1min);
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 5500ms, 6500ms));
    EXPECT_CONTAINS(job.end->text, "nothing passes between ib0 on n1 and ib0 on n2");
}

TEST(lost_heartbeats_are_harmless_while_probes_pass)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.loses_heartbeats = SimulatedJob::at({3, "ib0"});
    job.run_for(5min);
    EXPECT(!job.end && job.reports.empty() && !job.monitors().has_outage());
}

TEST(a_stopped_agent_raises_no_alarm)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.stop_agent(3);
    job.run_for(10min);
    job.continue_agent(3);
    job.run_for(1min);
    EXPECT(!job.end && job.reports.empty());
}

TEST(a_node_that_vanishes_is_named_after_five_seconds_and_ends_the_job_at_the_timeout)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.crash(3);
    job.run_for(1min);
    EXPECT(job.reports.size() == 1 && is_between(job.reports[0].time - SimulatedJob::started, 5s, 6s));
    EXPECT(job.reports[0].text ==
           "n3 has vanished: it answers on no network; the job will be ended unless it "
           "is back within 15 s");
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 19s, 21s));
    EXPECT(job.disconnected == std::vector{NodeId{2}});
}

TEST(a_node_that_vanishes_is_found_even_where_heartbeats_never_pass)
{
    SimulatedJob job(4, RailSetup::single);
    job.loses_heartbeats = [](const auto&, const auto&) { return true; };
    job.start();
    job.run_for(1min);
    EXPECT(!job.end && !job.sent(rpc::Kind::keepalive).empty());
    job.crash(2);
    job.run_for(1min);
    EXPECT(job.end && job.end->text.starts_with("n2 has vanished"));
}

TEST(errors_are_returned_only_if_every_node_has_asked_for_that_and_none_is_lost)
{
    const auto fail_with = [](int asking, bool crashes) {
        SimulatedJob job(3, RailSetup::single);
        job.start();
        for (int node = 1; node <= asking; node++) {
            job.send_from(node, rpc::Kind::errors_return);
        }
        crashes ? job.crash(2) : job.unplug({2, "ib0"});
        job.run_for(1min);
        EXPECT(job.sent<rpc::NetworkFailed>().size() == (job.end ? 0 : 1));
        return job.end ? job.end->text : job.printed();
    };
    EXPECT_CONTAINS(fail_with(3, false), "after 20 s, MPI calls now return errors");
    EXPECT_CONTAINS(fail_with(2, false), "after 20 s, the job has been ended");
    EXPECT_CONTAINS(fail_with(3, true), "after 20 s, the job has been ended");
}

TEST(a_ranks_failed_link_ends_the_job_within_two_seconds_with_the_state_of_both_nics)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.send_from(1, rpc::LinkFault{1, 6, "rank 1 on n1: connection reset"});
    job.send_from(2, rpc::LinkFault{2, 6, "a later error"});
    job.run_for(1min);
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 1500ms, 2s));
    EXPECT(job.end->text == "rank 1 on n1: connection reset; the job has been ended\n"
                            "  n1  ranks 0-1  ib0  10.2.0.1  is up; no error counter rose\n"
                            "  n4  ranks 6-7  ib0  10.2.0.4  is up; no error counter rose");
}

TEST(no_outage_counts_while_all_ranks_have_finalized)
{
    SimulatedJob job(2, RailSetup::single);
    job.start();
    job.monitors().pause();
    job.unplug({2, "ib0"});
    job.run_for(5min);
    EXPECT(!job.end);
    job.monitors().resume();
    job.run_for(15s);
    EXPECT(!job.end);
    job.run_for(6s);
    EXPECT(job.end.has_value());
}

TEST(the_status_lists_an_outage_while_it_lasts)
{
    SimulatedJob job(2, RailSetup::single);
    job.start();
    job.unplug({2, "ib0"});
    job.run_for(9'600ms);
    const rpc::JobStatus status = job.monitors().status();
    EXPECT(status.provider == "net" && status.network == "ib0");
    EXPECT(status.health_events == std::vector<std::string>{"ib0 on n2 has no carrier (10 s so far)"});
    job.plug_in({2, "ib0"});
    job.run_for(2s);
    EXPECT(job.monitors().status().health_events.empty());
}
