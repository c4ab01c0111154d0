// When a job with several rails moves, and when it takes a NIC back. The times and texts are the manual's.
#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/unit.hpp"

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

rpc::RailError error_of_rank_2(std::uint32_t generation, bool blames_port)
{
    return {generation, 2, 0, first_port_of_n2, "connection reset\n  try: again", blames_port};
}

} // namespace

TEST(the_ranks_wait_for_the_proof_of_an_active_rail_and_not_for_that_of_a_standby)
{
    SimulatedJob active(2, RailSetup::active);
    active.lose_all(SimulatedJob::at({2, "ib1"}));
    active.start();
    EXPECT(active.sent(rpc::Kind::address_table).empty());
    active.run_for(5s);
    EXPECT(active.sent(rpc::Kind::address_table).size() == 1 &&
           active.generations().at(0).routing.rails == 1);
    EXPECT(active.printed() ==
           "the job does without ib1: a probe from ib1 on n1 to ib1 on n2 failed (timed out)\n");

    SimulatedJob standby(2, RailSetup::standby);
    standby.lose_all(SimulatedJob::at({2, "eno2"}));
    standby.start();
    EXPECT(standby.sent(rpc::Kind::address_table).at(0).time == 0s);
    standby.run_for(5s);
    EXPECT(standby.reports.empty());
    EXPECT_CONTAINS(standby.monitors().status().health_events.at(0), "the job does without eno2");
}

TEST(generation_zero_uses_all_active_rails_and_precedes_the_address_table)
{
    SimulatedJob job(3, RailSetup::active);
    job.start();
    EXPECT(job.generations().size() == 1 && job.generations()[0].number == 0);
    EXPECT(job.generations()[0].routing == plan::Routing{0b11});
    const auto table =
        std::ranges::find(job.messages, rpc::Kind::address_table,
                          [](const Simulator::Message& message) { return message.frame.kind; });
    EXPECT(std::prev(table)->frame.kind == rpc::Kind::begin_generation);
}

TEST(a_link_event_moves_the_job_at_once_and_it_outlives_the_link_timeout)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.unplug(ib0_on_n2);
    job.run_for(50ms);
    EXPECT(job.generations().back().number == 1);
    EXPECT(job.generations().back().routing == plan::Routing{0b11, {first_port_of_n2}});
    job.run_for(5min);
    EXPECT(!job.end && job.generations().size() == 2);
    EXPECT(job.printed() == "ib0 on n2 has no carrier; traffic continues on eno2\n");
}

TEST(the_ports_of_a_failed_switch_cost_one_generation_and_one_line)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    for (int node = 1; node <= 6; node++) {
        job.unplug({node, "ib0"});
        job.run_for(1ms);
    }
    job.run_for(1min);
    EXPECT(job.generations().size() == 2 && job.generations()[1].routing.disabled.size() == 6);
    EXPECT(job.reports.size() == 1);
    EXPECT_CONTAINS(job.printed(), "ib0 on n3 has no carrier; and 3 more; traffic continues on eno2");
}

TEST(a_generation_begins_when_all_agents_have_halted_or_after_half_a_second)
{
    for (const bool is_one_stopped : {false, true}) {
        SimulatedJob job(4, RailSetup::standby);
        job.start();
        if (is_one_stopped) {
            job.stop_agent(4);
        }
        job.unplug(ib0_on_n2);
        job.run_for(1s);
        const Duration wait =
            job.sent(rpc::Kind::begin_generation).at(1).time - job.sent(rpc::Kind::halt_rails).at(0).time;
        EXPECT(wait == (is_one_stopped ? 500ms : 2ms)); // a message takes 1 ms
        EXPECT(job.generations().size() == 2);
    }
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

TEST(stuck_traffic_between_nodes_with_no_heartbeats_disables_both_ends_after_two_probes)
{
    SimulatedJob job(8, RailSetup::standby);
    job.start();
    job.lose_all(
        [](const auto& from, const auto& to) { return from == std::pair(1, to.second) && to.first == 3; });
    job.send_from(1, rpc::PathSuspect{0, 4, true});
    job.run_for(5s);
    EXPECT(job.reports.empty());
    job.run_for(2s);
    EXPECT(job.printed() ==
           "a probe from ib0 on n1 to ib0 on n3 failed (timed out); traffic continues on eno2\n");
    EXPECT(job.generations().back().routing.disabled == std::vector<plan::NicPort>{{NodeId{0}}, {NodeId{2}}});
}

TEST(a_port_is_held_for_a_quarter_of_the_link_timeout_which_doubles_with_each_fault_up_to_128_times)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    for (const int factor : {1, 2, 4, 8, 16, 32, 64, 128, 128}) {
        EXPECT(is_between(hold_time_after_flap(job) - factor * 5s, 0s, 600ms));
        EXPECT(job.reports.back().text == "ib0 on n2 works again, and the job has taken it back");
        EXPECT(job.generations().back().routing == plan::Routing{1});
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
    EXPECT(job.generations().size() == 2);
    job.loses_probes = SimulatedJob::nowhere();
    job.run_for(2min);
    EXPECT(job.generations().size() == 3 && job.generations().back().routing == plan::Routing{1});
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
    EXPECT(job.generations().back().routing == plan::Routing{1, {{NodeId{1}, 0, 1}}});
    EXPECT(job.sent<rpc::OpenEndpoints>().at(0).nics.size() == 1);
    job.loses_probes = SimulatedJob::nowhere();
    job.run_for(2min);
    EXPECT(job.generations().size() == 3 && job.generations().back().routing == plan::Routing{1});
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
    EXPECT(job.generations().back().routing == plan::Routing{1});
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

TEST(a_standby_that_failed_its_proof_is_tried_again_when_the_job_needs_it)
{
    SimulatedJob job(2, RailSetup::standby);
    job.fails_to_open = {{1, "eno2"}};
    job.start();
    job.fails_to_open = {};
    job.unplug(ib0_on_n2);
    job.run_for(1min);
    EXPECT(!job.end && job.printed() == "ib0 on n2 has no carrier; traffic continues on eno2\n");
}

TEST(a_job_that_has_connected_to_another_keeps_its_rails_and_a_fault_ends_it)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.send_from(1, rpc::Kind::freeze_rails);
    job.unplug(ib0_on_n2);
    job.run_for(1min);
    EXPECT(job.end && job.generations().size() == 1);
}

TEST(a_providers_error_disables_the_ranks_port_after_half_a_second)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.send_from(2, error_of_rank_2(0, true));
    job.run_for(1s);
    EXPECT(job.printed() == "ib0 on n2 failed for rank 2: connection reset; traffic continues on eno2\n");
    EXPECT(is_between(job.reports[0].time - SimulatedJob::started, 500ms, 550ms));
}

TEST(an_error_that_a_link_event_explains_or_that_is_from_an_old_generation_is_ignored)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.send_from(2, error_of_rank_2(0, false));
    job.run_for(100ms);
    job.unplug(ib0_on_n2);
    job.run_for(1s);
    job.send_from(2, error_of_rank_2(0, false));
    job.run_for(1min);
    EXPECT(job.generations().size() == 2 && job.reports.size() == 1);
}

TEST(errors_that_blame_no_port_bring_new_connections_until_the_link_timeout)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    while (!job.end && job.elapsed < 1min) {
        job.send_from(2, error_of_rank_2(job.generations().back().number, false));
        job.run_for(100ms);
    }
    EXPECT(job.reports.at(0).text ==
           "ib0 on n2 failed for rank 2: connection reset; traffic continues on new connections");
    EXPECT(job.generations().size() > 3 && job.generations().back().routing == plan::Routing{1});
    EXPECT(job.end && is_between(job.end->time - SimulatedJob::started, 20s, 24s));
    EXPECT(job.end->text.starts_with("rank 2 on n2: connection reset; the job has been ended"));
}

TEST(a_rank_that_rejoins_after_an_error_in_finalize_gets_a_new_generation)
{
    SimulatedJob job(2, RailSetup::standby);
    job.start();
    job.send_from(2, error_of_rank_2(0, false));
    job.monitors().pause();
    job.run_for(1min);
    EXPECT(job.generations().size() == 1);
    job.monitors().resume();
    job.run_for(1s);
    EXPECT(job.generations().size() == 2);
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

        const std::vector<rpc::BeginGeneration> generations = job.generations();
        EXPECT(!job.end && generations.back().routing == generations.front().routing);
        EXPECT(job.sent(rpc::Kind::halt_rails).size() + 1 == generations.size());
        for (std::uint32_t number = 0; number < generations.size(); number++) {
            EXPECT(generations[number].number == number);
        }
    }
}
