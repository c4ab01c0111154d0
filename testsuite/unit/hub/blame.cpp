// What the system log is told of each kind of fault, at start-up and in a running job.
#include "hub/blame.hpp"

#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <random>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;
using history::EventKind;

namespace {

history::Event start_of(const plan::Cluster& cluster)
{
    return event_at_start(cluster.choose()).value();
}

// Loses all that goes to ib0 of that node, and optionally all that leaves it.
void cut_off(plan::Cluster& cluster, int victim, plan::NeighbourState neighbour, bool is_both_ways = true)
{
    cluster.probe_fault = [=](const plan::Cluster::Hop& hop) {
        const bool is_lost = (hop.to == victim && hop.target.interface == "ib0") ||
                             (is_both_ways && hop.from == victim && hop.source.interface == "ib0");
        return is_lost ? std::optional(plan::timeout_probe(neighbour)) : std::nullopt;
    };
}

} // namespace

TEST(a_healthy_start_and_a_mistyped_interface_leave_no_record)
{
    plan::Cluster cluster = plan::lab(4);
    EXPECT(!event_at_start(cluster.choose()));
    cluster.sources.iface = "ib7";
    EXPECT(cluster.choose().state() == planner::NetworkChoice::State::failed &&
           !event_at_start(cluster.choose()));
}

TEST(a_start_with_no_carrier_blames_the_cable_and_says_where_the_job_went)
{
    plan::Cluster cluster = plan::infiniband_cluster(4);
    cluster.at(3, "ib0").state = plan::LinkState::unplugged;
    const history::Event event = start_of(cluster);
    EXPECT(event.kind == EventKind::fell_back && event.network == "eno2");
    EXPECT_TEXT(faults_of(event), "cable n3 ib0");
    EXPECT_CONTAINS(event.cause, "has no carrier on n3");

    cluster.sources.iface = "ib0";
    EXPECT(start_of(cluster).kind == EventKind::ended && start_of(cluster).network.empty());
    EXPECT_TEXT(faults_of(start_of(cluster)), "cable n3 ib0");
}

TEST(a_port_that_is_switched_off_is_no_fault_of_its_cable)
{
    plan::Cluster cluster = plan::lab(3);
    cluster.at(1, "ib0").state = plan::LinkState::down;
    EXPECT_TEXT(faults_of(start_of(cluster)), "port n1 ib0");
}

TEST(a_start_with_one_dead_nic_of_two_blames_that_one)
{
    plan::Cluster cluster(3, [](int k) {
        return std::vector{plan::ethernet("ib0", plan::host_in(2, k)),
                           plan::ethernet("ib1", plan::host_in(2, 100 + k))};
    });
    cluster.at(2, "ib1").state = plan::LinkState::unplugged;
    EXPECT_TEXT(faults_of(start_of(cluster)), "cable n2 ib1");
}

TEST(failed_probes_blame_a_silent_cable_and_never_its_peers)
{
    for (int nodes = 3; nodes <= 9; nodes++) {
        for (int victim = 1; victim <= nodes; victim++) {
            plan::Cluster cluster = plan::lab(nodes);
            cut_off(cluster, victim, plan::NeighbourState::silent);
            EXPECT_TEXT(faults_of(start_of(cluster)), fmt::format("cable n{} ib0", victim));
            cut_off(cluster, victim, plan::NeighbourState::answers, false); // a firewall
            EXPECT_TEXT(faults_of(start_of(cluster)), fmt::format("port n{} ib0", victim));
        }
    }
}

TEST(failed_probes_between_two_nodes_blame_neither)
{
    plan::Cluster cluster = plan::lab(2);
    cut_off(cluster, 2, plan::NeighbourState::silent);
    EXPECT_TEXT(faults_of(start_of(cluster)), "cable n1 ib0?, cable n2 ib0?");
}

TEST(a_provider_that_fails_on_every_node_singles_out_none)
{
    for (const int last_victim : {1, 3}) {
        plan::Cluster cluster = plan::infiniband_cluster(3);
        cluster.trial_fault = [=](const std::string& provider, int k) {
            const bool fails = provider.starts_with("verbs") && k <= last_victim;
            return fails ? std::optional(plan::FailedTrial{.detail = "fi_domain: No data"}) : std::nullopt;
        };
        EXPECT_TEXT(faults_of(start_of(cluster)), last_victim == 1 ? "port n1 ib0" : "");
    }
}

TEST(a_change_of_rails_is_logged_at_once_and_the_return_is_not)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.unplug({2, "ib0"});
    job.run_for(50ms);
    const history::Event expected = {EventKind::changed_rails,
                                     "ib0 on n2 has no carrier",
                                     {{history::Part::cable, "n2", "ib0", "has no carrier"}},
                                     "net",
                                     "eno2"};
    EXPECT(job.logged == std::vector{expected});
    job.plug_in({2, "ib0"});
    job.run_for(5min);
    EXPECT_CONTAINS(job.printed(), "taken it back");
    EXPECT(job.logged.size() == 1);
}

TEST(the_loss_of_an_unused_standby_is_no_change_of_rails)
{
    SimulatedJob job(3, RailSetup::standby);
    job.start();
    job.unplug({2, "eno2"});
    job.run_for(1min);
    EXPECT(job.logged.size() == 1 && job.logged[0].kind == EventKind::lost_standby);
}

TEST(an_active_rail_that_fails_its_proof_is_a_fall_back)
{
    SimulatedJob job(4, RailSetup::active);
    job.lose_all(SimulatedJob::at({3, "ib1"}));
    job.start();
    job.run_for(10s);
    EXPECT(job.logged.size() == 1 && job.logged[0].kind == EventKind::fell_back &&
           job.logged[0].network == "ib0");
    EXPECT_TEXT(faults_of(job.logged[0]), "port n3 ib1");
}

TEST(a_providers_error_does_not_blame_the_rank_that_reports_it)
{
    SimulatedJob job(3, RailSetup::standby);
    job.start();
    job.report(SimulatedJob::path_event(2, 1, rpc::PathEvent::Outcome::left, rpc::PathEvent::Cause::error));
    job.run_for(2s);
    EXPECT_TEXT(faults_of(job.logged.at(0)), "port n1 ib0?, port n2 ib0?");

    SimulatedJob single(3, RailSetup::single);
    single.start();
    single.unplug({1, "ib0"});
    single.send_from(2, rpc::LinkFault{2, 0, "retry exceeded"});
    single.run_for(5s);
    EXPECT(single.logged.at(0).kind == EventKind::ended);
    EXPECT_TEXT(faults_of(single.logged[0]), "cable n1 ib0");
}

TEST(a_port_that_several_paths_share_is_certain_to_be_at_fault_unless_only_connections_broke)
{
    for (const auto cause : {rpc::PathEvent::Cause::silent, rpc::PathEvent::Cause::error}) {
        SimulatedJob job(4, RailSetup::standby);
        job.start();
        job.report(SimulatedJob::path_event(1, 2, rpc::PathEvent::Outcome::left, cause));
        job.report(SimulatedJob::path_event(3, 2, rpc::PathEvent::Outcome::left, cause));
        job.run_for(2s);
        EXPECT(job.logged.size() == 1 && job.logged[0].kind == EventKind::changed_rails &&
               job.logged[0].network == "eno2");
        EXPECT_TEXT(faults_of(job.logged[0]),
                    cause == rpc::PathEvent::Cause::silent ? "port n2 ib0" : "port n2 ib0?");
    }
}

TEST(an_error_with_no_known_peer_is_not_laid_to_an_outage_on_another_node)
{
    SimulatedJob job(4, RailSetup::standby);
    job.start();
    job.unplug({4, "eno2"});
    job.send_from(2, rpc::LinkFault{2, std::nullopt, "out of memory"});
    job.run_for(5s);
    EXPECT(job.logged.back().kind == EventKind::ended && job.logged.back().faults.empty());
}

TEST(a_crashed_node_is_blamed_and_not_its_cable)
{
    SimulatedJob job(4, RailSetup::single);
    job.start();
    job.crash(3);
    job.run_for(1min);
    EXPECT_TEXT(faults_of(job.logged.at(0)), "node n3");
}

TEST(a_flapping_cable_never_gets_another_port_blamed)
{
    std::mt19937 random(7);
    for (int trial = 0; trial < 200; trial++) {
        const int nodes = 2 + random() % 7;
        const SimulatedJob::Nic victim = {1 + random() % nodes, "ib0"};
        SimulatedJob job(nodes, static_cast<RailSetup>(random() % 4));
        job.start();
        for (int flaps = random() % 4; flaps >= 0; flaps--) {
            job.plug_in(victim);
            job.lose_all(SimulatedJob::nowhere());
            job.run_for(1ms * (random() % 20'000));
            random() % 2 == 0 ? job.unplug(victim) : job.lose_all(SimulatedJob::at(victim));
            job.run_for(flaps == 0 ? 1min : 1ms * (random() % 10'000));
        }
        bool is_named = false;
        for (const history::Event& event : job.logged) {
            for (const history::Fault& fault : event.faults) {
                const bool is_victim = fault.node == fmt::format("n{}", victim.first) && fault.port == "ib0";
                ck_assert_msg(is_victim || !fault.is_certain, "trial %d: %s", trial,
                              faults_of(event).c_str());
                is_named = is_named || (is_victim && (fault.is_certain || nodes == 2));
            }
        }
        ck_assert_msg(is_named, "trial %d: %s", trial, job.printed().c_str());
    }
}
