// What the hub advises a job with several rails, and when it takes a NIC back. The times and texts are the
// manual's.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

const SimulatedJob::Nic ib0_on_n2 = {2, "ib0"};
constexpr plan::NicPort first_port_of_n2 = {NodeId{1}, 0, 0};

// The time from the repair of a short outage until the job takes the port back.
Duration hold_time_after_flap(SimulatedJob& job)
{
    job.unplug(ib0_on_n2);
    job.run_for(1s);
    job.plug_in(ib0_on_n2);
    const Duration repaired_at = job.elapsed;
    while (!job.reports.back().text.ends_with("taken it back") && job.elapsed < repaired_at + 1h) {
        job.run_for(1s);
    }
    return job.reports.back().time - repaired_at;
}

std::ptrdiff_t position_of(const SimulatedJob& job, rpc::Kind kind)
{
    const auto kind_of = [](const Simulator::Message& message) { return message.frame.kind; };
    return std::ranges::find(job.messages, kind, kind_of) - job.messages.begin();
}

} // namespace

TEST(the_first_advice_has_exactly_the_active_rails_and_precedes_the_address_table)
{
    for (const RailSetup rails : {RailSetup::active, RailSetup::standby, RailSetup::two_nics}) {
        SimulatedJob job(3, rails);
        job.run_for(1s);
        job.unplug(ib0_on_n2);
        job.run_for(1s);
        job.start();
        EXPECT(job.advice().at(0).routing == plan::Routing{rails == RailSetup::active ? 0b11U : 1U});
        EXPECT(position_of(job, rpc::Kind::rail_advice) < position_of(job, rpc::Kind::address_table));
        EXPECT(job.advice().size() == 2 && job.latest_advice().disabled == std::vector{first_port_of_n2});
    }
}

TEST(a_proved_standby_joins_the_advice_and_a_job_with_one_nic_gets_none)
{
    SimulatedJob job(3, RailSetup::standby);
    job.start();
    job.run_for(10min);
    EXPECT(job.advice().size() == 2 && job.latest_advice() == plan::Routing{0b11} && job.reports.empty());

    SimulatedJob single(3, RailSetup::single);
    single.start();
    EXPECT(single.advice().empty());
}

TEST(a_job_on_one_node_has_its_standby_at_once_and_leaves_it_to_its_ranks_to_give_up)
{
    SimulatedJob job(1, RailSetup::standby);
    job.start();
    EXPECT(job.advice().size() == 2 && job.advice()[0].routing == plan::Routing{1});
    EXPECT(job.latest_advice() == plan::Routing{0b11} && job.sent<rpc::OpenEndpoints>().empty());
    EXPECT(job.messages.back().frame.kind == rpc::Kind::address_table && job.messages.back().time == 0s);

    job.unplug({1, "ib0"});
    job.run_for(1s);
    job.plug_in({1, "ib0"});
    job.run_for(1min);
    EXPECT_TEXT(job.printed(), "ib0 on n1 has no carrier; traffic continues on eno2\n"
                               "ib0 on n1 works again, and the job has taken it back\n");
    job.unplug({1, "ib0"});
    job.unplug({1, "eno2"});
    job.run_for(5min);
    EXPECT(!job.end);
}

TEST(a_link_event_disables_the_port_at_once_and_the_job_outlives_the_link_timeout)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.stop_agent(4);
    job.unplug(ib0_on_n2);
    job.run_for(50ms);
    EXPECT(job.latest_advice() == plan::Routing{0b11, {first_port_of_n2}});
    job.run_for(5min);
    EXPECT(!job.end && job.advice().size() == 3);
    EXPECT(job.printed() == "ib0 on n2 has no carrier; traffic continues on eno2\n");
}

TEST(the_advice_lists_the_dead_port_of_a_standby_too)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.unplug({2, "eno2"});
    job.run_for(50ms);
    EXPECT(job.latest_advice() == plan::Routing{0b11, {{NodeId{1}, 1, 0}}});
    EXPECT(job.printed() == "eno2 on n2 has no carrier; the job has no need of it while it has ib0\n");
}

TEST(the_ports_of_a_failed_switch_cost_one_advice_and_one_line)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    for (int node = 1; node <= 6; node++) {
        job.unplug({node, "ib0"});
        job.run_for(1ms);
    }
    job.run_for(1min);
    EXPECT(job.advice().size() == 3 && job.latest_advice().disabled.size() == 6);
    EXPECT(job.reports.size() == 1);
    EXPECT_CONTAINS(job.printed(), "ib0 on n3 has no carrier; and 3 more; traffic continues on eno2");
}

TEST(lost_heartbeats_move_the_job_after_three_and_a_half_seconds)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.lose_all(SimulatedJob::at(ib0_on_n2));
    job.run_for(1min);
    EXPECT(job.printed() == "ib0 on n2 has fallen silent; traffic continues on eno2\n");
    EXPECT(is_between(job.reports[0].time - SimulatedJob::started, 3s, 4s));
}

TEST(silence_between_two_ports_that_reach_others_disables_neither_and_ends_nothing)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    job.lose_all([](const auto& from, const auto& to) { return from.first == 1 && to == ib0_on_n2; });
    job.run_for(5min);
    EXPECT(!job.end && job.reports.empty() && job.latest_advice().disabled.empty());
}

TEST(losing_only_the_heartbeats_of_every_rail_ends_nothing)
{
    for (const int nodes : {2, 5}) {
        SimulatedJob job(nodes, RailSetup::standby);
        job.start();
        job.loses_heartbeats = [](const auto& from, const auto&) { return from.first == 2; };
        job.run_for(5min);
        EXPECT(!job.end && job.latest_advice().disabled.empty());
    }
}

TEST(silence_on_every_rail_ends_the_job_at_the_link_timeout)
{
    for (const int nodes : {2, 5}) {
        SimulatedJob job(nodes, RailSetup::standby);
        job.start();
        job.lose_all([](const auto& from, const auto&) { return from.first == 2; });
        job.run_for(5min);
        EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 19s, 22s));
    }
}

TEST(a_port_is_held_for_a_quarter_of_the_link_timeout_which_doubles_with_each_fault_up_to_128_times)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    for (const int factor : {1, 2, 4, 8, 16, 32, 64, 128, 128}) {
        EXPECT(is_between(hold_time_after_flap(job) - factor * 5s, 0s, 600ms));
        EXPECT(job.reports.back().text == "ib0 on n2 works again, and the job has taken it back");
        EXPECT(job.latest_advice().disabled.empty());
    }
}

TEST(an_hour_of_good_service_resets_the_hold_time)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    hold_time_after_flap(job);
    job.run_for(59min);
    EXPECT(is_between(hold_time_after_flap(job), 10s, 11s));
    job.run_for(61min);
    EXPECT(is_between(hold_time_after_flap(job), 5s, 6s));
}

TEST(a_port_is_not_taken_back_until_it_has_passed_a_probe)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.unplug(ib0_on_n2);
    job.run_for(1s);
    job.loses_probes = SimulatedJob::at(ib0_on_n2);
    job.plug_in(ib0_on_n2);
    job.run_for(1min);
    EXPECT(!job.latest_advice().disabled.empty());
    job.loses_probes = SimulatedJob::nowhere();
    job.run_for(2min);
    EXPECT(job.latest_advice().disabled.empty());
}

TEST(the_probe_of_a_repaired_nic_opens_only_that_one_and_its_result_counts_for_that_one)
{
    SimulatedJob job(3, RailSetup::two_nics);
    job.start();
    job.unplug({2, "ib1"});
    job.run_for(1s);
    job.loses_probes = SimulatedJob::at({2, "ib1"});
    job.plug_in({2, "ib1"});
    job.run_for(1min);
    EXPECT(job.latest_advice() == plan::Routing{1, {{NodeId{1}, 0, 1}}});
    EXPECT(job.sent<rpc::OpenEndpoints>().at(0).nics.size() == 1);
    job.loses_probes = SimulatedJob::nowhere();
    job.run_for(2min);
    EXPECT(job.latest_advice().disabled.empty());
}

TEST(a_held_port_is_taken_back_at_once_if_the_job_has_nothing_else)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.unplug(ib0_on_n2);
    job.run_for(1s);
    job.plug_in(ib0_on_n2);
    job.run_for(1s);
    job.unplug({2, "eno2"});
    job.run_for(50ms);
    EXPECT(job.latest_advice() == plan::Routing{0b11, {{NodeId{1}, 1, 0}}});
}

TEST(a_job_with_no_rail_left_ends_at_the_link_timeout)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.unplug(ib0_on_n2);
    job.run_for(1min);
    const Duration cut_at = job.elapsed;
    job.unplug({2, "eno2"});
    job.run_for(1min);
    EXPECT(job.end && is_between(job.end->time - cut_at, 19s, 21s));
    EXPECT_CONTAINS(job.end->text, "eno2 on n2 has no carrier; after 20 s, the job has been ended");
}

TEST(a_job_outlives_any_faults_of_one_rail_and_returns_to_it_after_the_last_repair)
{
    std::mt19937 random(4);
    for (int trial = 0; trial < 20; trial++) {
        const int nodes = 2 + random() % 4;
        SimulatedJob job(nodes, trial % 2 == 0 ? RailSetup::standby : RailSetup::active);
        job.start();
        for (int event = 0; event < 8; event++) {
            const SimulatedJob::Nic nic = {1 + random() % nodes, "ib0"};
            switch (random() % 4) {
            case 0:
                job.unplug(nic);
                break;
            case 1:
                job.plug_in(nic);
                break;
            default:
                job.lose_all(random() % 2 == 0 ? SimulatedJob::at(nic) : SimulatedJob::nowhere());
            }
            job.run_for(1ms * (random() % 30'000));
        }
        job.lose_all(SimulatedJob::nowhere());
        for (int node = 1; node <= nodes; node++) {
            job.plug_in({node, "ib0"});
        }
        job.run_for(128 * 5s + 1min);

        const std::vector<rpc::RailAdvice> advice = job.advice();
        EXPECT(!job.end && job.latest_advice() == plan::Routing{0b11});
        for (std::size_t number = 1; number < advice.size(); number++) {
            EXPECT(advice[number].routing != advice[number - 1].routing);
        }
    }
}
