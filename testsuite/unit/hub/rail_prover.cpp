// When a secondary rail is proved, and how one that was dead comes into use.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/planner/machines.hpp"

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

TEST(the_ranks_wait_for_the_proof_of_an_active_rail_and_not_for_that_of_a_standby)
{
    SimulatedJob active(2, RailSetup::active);
    active.lose_all(SimulatedJob::at({2, "ib1"}));
    active.start();
    EXPECT(active.sent(rpc::Kind::address_table).empty());
    active.run_for(5s);
    EXPECT(active.sent(rpc::Kind::address_table).size() == 1 && active.latest_advice().rails == 1);
    EXPECT_TEXT(active.printed(),
                "the job does without ib1: a probe from ib1 on n1 to ib1 on n2 failed (timed out)\n");

    SimulatedJob standby(2, RailSetup::standby);
    standby.lose_all(SimulatedJob::at({2, "eno2"}));
    standby.start();
    EXPECT(standby.sent(rpc::Kind::address_table).at(0).time == 0s);
    standby.run_for(5s);
    EXPECT(standby.reports.empty());
    EXPECT_CONTAINS(standby.monitors().status().health_events.at(0), "the job does without eno2");
}

TEST(a_rail_that_failed_its_proof_is_retried_on_few_nodes_at_growing_intervals_until_it_works)
{
    for (const RailSetup rails : {RailSetup::active, RailSetup::standby}) {
        SimulatedJob job(50, rails);
        job.lose_all(SimulatedJob::at({2, rails == RailSetup::active ? "ib1" : "eno2"}));
        job.start();
        job.run_for(4s);
        job.messages.clear();
        job.reports.clear();
        job.run_for(400s); // retries after 5, 10, 20, 40, 80 and 160 s
        EXPECT(job.sent(rpc::Kind::standby_rails_probed).size() == 6);
        EXPECT(job.sent(rpc::Kind::close_endpoints).size() <= 6 * 4 && job.advice().empty());

        job.lose_all(SimulatedJob::nowhere());
        job.run_for(320s);
        EXPECT(job.latest_advice() == plan::Routing{0b11});
        EXPECT_TEXT(job.printed(),
                    rails == RailSetup::active ? "ib1 works now, and the job has taken it into use\n" : "");
        EXPECT_CONTAINS(job.monitors().status().health_events.back(), "works now");
    }
}

TEST(a_standby_that_failed_its_proof_is_tried_at_once_when_the_job_needs_it)
{
    SimulatedJob job(2, RailSetup::standby);
    job.fails_to_open = {{1, "eno2"}};
    job.start();
    job.run_for(10min);
    job.fails_to_open = {};
    job.unplug({2, "ib0"});
    job.run_for(1s);
    EXPECT_TEXT(job.printed(), "ib0 on n2 has no carrier; traffic continues on eno2\n");
}

TEST(a_nic_that_was_unplugged_at_the_start_is_no_outage_and_is_taken_into_use_within_a_second)
{
    struct Case {
        int nodes;
        RailSetup rails;
        SimulatedJob::Nic dead;
        const char* line;
    };
    for (const Case& one :
         {Case{4, RailSetup::standby, {2, "ib0"}, "ib0 works now, and the job has taken it into use\n"},
          Case{4, RailSetup::standby, {2, "eno2"}, "eno2 works now, and the job has it standing by\n"},
          Case{4, RailSetup::active, {3, "ib1"}, "ib1 works now, and the job has taken it into use\n"},
          Case{1, RailSetup::standby, {1, "ib0"}, "ib0 works now, and the job has taken it into use\n"}}) {
        SimulatedJob job(one.nodes, one.rails, SimulatedJob::default_link_timeout, {one.dead});
        EXPECT(job.rails().count() == 2 && job.rails().is_preferred(1) == (one.dead.second == "ib0"));
        job.start();
        EXPECT(job.sent(rpc::Kind::address_table).at(0).time == 0s);
        EXPECT(job.sent(rpc::Kind::standby_rails_probed).size() == 1);
        job.run_for(10min);
        EXPECT(!job.end && job.reports.empty() && !job.monitors().has_outage());
        EXPECT(job.sent<rpc::OpenEndpoints>().empty() && job.latest_advice() == plan::Routing{1});

        job.plug_in(one.dead);
        job.run_for(1s);
        EXPECT(job.latest_advice() == plan::Routing{0b11});
        EXPECT_TEXT(job.printed(), one.line);
    }
}

TEST(a_preferred_rail_that_has_come_into_use_fails_over_to_the_first)
{
    SimulatedJob job(3, RailSetup::standby, SimulatedJob::default_link_timeout, {{2, "ib0"}});
    job.start();
    job.plug_in({2, "ib0"});
    job.run_for(2s);
    job.unplug({3, "ib0"});
    job.run_for(1min);
    EXPECT(!job.end && job.reports.size() == 2);
    EXPECT_TEXT(job.reports[1].text, "ib0 on n3 has no carrier; traffic continues on eno2");
}
