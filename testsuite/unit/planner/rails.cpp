// A job's secondary rails, and the routes around NIC ports that are out of service.
#include "planner/failover_routes.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <random>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;

namespace {

// "+" marks an active rail, "!" a preferred one, and "?" one that was dead at the start.
std::string secondary_rails_of(const NetworkChoice& choice)
{
    std::string text;
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        text += fmt::format("{}{}{} on {};", choice.was_dead_at_start(rail) ? "?" : "",
                            choice.rails().is_active(rail)      ? "+"
                            : choice.rails().is_preferred(rail) ? "!"
                                                                : "",
                            choice.rail(rail).provider, choice.network_of(choice.rail(rail)).name);
    }
    return text;
}

// Each node has eno2 and that many RDMA NICs, in one subnet or in one each.
Cluster nics_on_each(int nodes, int nics, bool share_subnet, int ranks_per_node = 1)
{
    Cluster cluster(nodes, [=](int k) {
        std::vector interfaces = {management("eno2", host_in(1, k))};
        for (int nic = 0; nic < nics; nic++) {
            interfaces.push_back(rdma_nic(fmt::format("ib{}", nic),
                                          share_subnet ? host_in(2, k + 256 * nic) : host_in(2 + nic, k),
                                          fmt::format("mlx5_{}", nic)));
        }
        return interfaces;
    });
    cluster.ranks_per_node = ranks_per_node;
    return cluster;
}

// The pairs of interfaces that two ranks use, such as "ib0-ib1 ib1-ib0".
std::string port_pairs_between(const NetworkChoice& choice, const Routing& routing, Rank one, Rank other)
{
    const Encoded image = choice.plan();
    const Plan plan(image);
    const Location locations[] = {plan.placement().location_of(one), plan.placement().location_of(other)};
    const NodePlan nodes[] = {plan.node(locations[0].node), plan.node(locations[1].node)};
    const Endpoints ours = endpoints_of(plan.rails(), routing, nodes[0], locations[0]);
    const Endpoints theirs = endpoints_of(plan.rails(), routing, nodes[1], locations[1]);
    std::string text;
    for (std::size_t position = 0; position < ours.size(); ++position) {
        if ((endpoints_between(plan.rails(), ours, theirs) & bit(position)) != 0) {
            text += fmt::format("{}{}-{}", text.empty() ? "" : " ",
                                nodes[0].nic(ours[position]->rail, ours[position]->nic).interface,
                                nodes[1].nic(theirs[position]->rail, theirs[position]->nic).interface);
        }
    }
    return text;
}

constexpr Bits all_proved = ~Bits{0};

} // namespace

TEST(a_slower_network_stands_by_with_its_own_provider)
{
    const NetworkChoice choice = infiniband_cluster().choose();
    EXPECT_TEXT(secondary_rails_of(choice), "net on eno2;");
    EXPECT(choice.rails().can_fail_over);
    EXPECT(route_around(choice, all_proved, {}) == Routing{1});
    EXPECT_CONTAINS(explain_text(choice), "standby   net on eno2: no RDMA");
}

TEST(nothing_stands_by_beyond_the_selection_or_against_fallback_no)
{
    for (const char* setting :
         {"MOOR_IFACE=ib0", "MOOR_PROVIDER=verbs", "MOOR_FALLBACK=no", "MOOR_PROVIDER=ofi_rxd"}) {
        Cluster cluster = infiniband_cluster();
        cluster.sources.environment = {setting};
        const NetworkChoice choice = cluster.choose();
        EXPECT(choice.state() == NetworkChoice::State::proved && !choice.rails().can_fail_over);
        EXPECT_TEXT(secondary_rails_of(choice), "");
    }
}

TEST(separate_fabrics_of_one_class_are_all_active_even_with_fallback_no)
{
    Cluster cluster = nics_on_each(2, 2, false);
    cluster.sources.environment = {"MOOR_FALLBACK=no"};
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return hop.source.interface != hop.target.interface ? std::optional(timeout_probe()) : std::nullopt;
    };
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(secondary_rails_of(choice), "+verbs;ofi_rxm on ib1;");
    EXPECT_TEXT(port_pairs_between(choice, *route_around(choice, all_proved, {}), 0, 1), "ib0-ib0 ib1-ib1");
    EXPECT_TEXT(port_pairs_between(choice, *route_around(choice, 1, {}), 0, 1), "ib0-ib0");
}

TEST(ranks_stripe_only_where_they_are_fewer_than_the_nics)
{
    EXPECT(nics_on_each(2, 2, true, 1).choose().rails().width == 2);
    EXPECT(nics_on_each(2, 2, true, 2).choose().rails().width == 1);
    EXPECT(nics_on_each(2, 8, true, 3).choose().rails().width == 3);
    EXPECT(nics_on_each(2, 8, true, 1).choose().rails().width == 4);
}

TEST(only_the_pairs_that_need_the_standby_take_it)
{
    const NetworkChoice choice = nics_on_each(3, 1, true).choose();
    const Routing routing = *route_around(choice, all_proved, {{NodeId{2}, 0, 0}});
    EXPECT_TEXT(port_pairs_between(choice, routing, 0, 1), "ib0-ib0");
    EXPECT_TEXT(port_pairs_between(choice, routing, 0, 2), "eno2-eno2");
    EXPECT(!route_around(choice, 1, {{NodeId{2}, 0, 0}}));
    EXPECT(!route_around(choice, all_proved, {{NodeId{2}, 0, 0}, {NodeId{0}, 1, 0}}));
    EXPECT(route_around(choice, all_proved, {{NodeId{0}, 1, 0}}) == Routing{1});
}

TEST(a_lost_nic_moves_its_own_node_or_with_a_subnet_each_all_nodes)
{
    const NetworkChoice shared = nics_on_each(2, 2, true, 2).choose();
    EXPECT_TEXT(port_pairs_between(shared, *route_around(shared, all_proved, {{NodeId{0}, 0, 0}}), 0, 2),
                "ib1-ib0");
    const NetworkChoice apart = nics_on_each(2, 2, false, 2).choose();
    EXPECT_TEXT(port_pairs_between(apart, *route_around(apart, all_proved, {{NodeId{0}, 0, 0}}), 0, 2),
                "ib1-ib1");
}

TEST(any_routing_gives_every_pair_a_path_that_avoids_the_failed_ports)
{
    std::minstd_rand random(1);
    const NetworkChoice choice = nics_on_each(4, 3, true, 2).choose();
    int routed = 0;
    for (int trial = 0; trial < 200; trial++) {
        std::set<NicPort> out;
        for (int count = random() % 12; count > 0; count--) {
            const std::uint8_t nic = random() % 4;
            out.insert({NodeId(random() % 4), nic == 3, std::uint8_t(nic % 3)});
        }
        const auto routing = route_around(choice, all_proved, out);
        routed += routing ? 1 : 0;
        std::vector<Endpoints> all;
        for (Rank rank = 0; routing && rank < 8; rank++) {
            const Location location = choice.job().placement.location_of(rank);
            all.push_back(endpoints_of(choice.rails(), *routing, choice.node_plan(location.node), location));
            EXPECT(std::ranges::none_of(all.back(),
                                        [&](const auto& port) { return port && out.contains(*port); }));
            for (const Endpoints& other : all) {
                EXPECT(endpoints_between(choice.rails(), all.back(), other) != 0);
            }
        }
    }
    EXPECT(routed > 100 && routed < 200);
}

TEST(an_unplugged_nic_among_several_is_named)
{
    Cluster cluster = nics_on_each(3, 2, true);
    EXPECT_TEXT(fallback_warning(cluster.choose()), "");
    cluster.at(2, "ib1").state = LinkState::unplugged;
    EXPECT_CONTAINS(fallback_warning(cluster.choose()),
                    "fewer NICs than it should have\n  ib1 (mlx5_1:1) has no carrier on n2");
}

TEST(a_better_network_that_is_unplugged_is_planned_and_takes_over_once_it_is_proved)
{
    Cluster cluster = infiniband_cluster(3);
    cluster.at(2, "ib0").state = LinkState::unplugged;
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(outcome(choice), "net on eno2");
    EXPECT_TEXT(secondary_rails_of(choice), "?!verbs;ofi_rxm on ib0;");
    EXPECT_TEXT(choice.node_plan(NodeId{1}).nic(1, 0).address.host(), "10.2.0.2");
    EXPECT_TEXT(port_pairs_between(choice, *route_around(choice, 1, {}), 0, 2), "eno2-eno2");
    EXPECT_TEXT(port_pairs_between(choice, {all_proved}, 0, 2), "ib0-ib0");
    EXPECT(route_around(choice, all_proved, {}) == Routing{0b10});
    EXPECT_TEXT(port_pairs_between(choice, *route_around(choice, all_proved, {{NodeId{1}, 1, 0}}), 0, 2),
                "eno2-eno2");

    EXPECT_CONTAINS(explain_text(choice), "verbs;ofi_rxm on ib0: takes over once it works");
    EXPECT_CONTAINS(explain_text(choice), "has no carrier on n2");
    EXPECT_CONTAINS(explain_json(choice), R"("spares":[],"awaited":[{"provider":"verbs;ofi_rxm")");
    EXPECT_CONTAINS(explain_json(choice), R"({"provider":"verbs;ofi_rxm","subject":"ib0")");
}

TEST(a_network_that_failed_its_probe_is_awaited_but_not_one_with_no_address_or_a_failed_trial)
{
    Cluster silent = lab();
    silent.probe_fault = [](const Cluster::Hop& hop) {
        return hop.source.interface == "ib0" ? std::optional(timeout_probe(NeighbourState::silent))
                                             : std::nullopt;
    };
    EXPECT_TEXT(secondary_rails_of(silent.choose()), "?!net on ib0;");

    Cluster unaddressed = lab();
    unaddressed.at(2, "ib0").state = LinkState::down;
    unaddressed.at(2, "ib0").addresses.clear();
    EXPECT_TEXT(secondary_rails_of(unaddressed.choose()), "");

    Cluster crashing = infiniband_cluster();
    crashing.sources.environment = {"MOOR_PROVIDER=verbs,net"};
    crashing.trial_fault = [](const std::string& provider, int) {
        return provider == "net" ? std::nullopt : std::optional(FailedTrial{});
    };
    EXPECT(secondary_rails_of(crashing.choose()).find('?') == std::string::npos);
}

TEST(a_job_on_one_node_has_secondary_rails_only_if_it_has_peers_elsewhere)
{
    Job job = infiniband_cluster(1).job();
    job.hypothetical = true;
    NetworkChoice choice(job);
    choice.count_votes({});
    EXPECT(choice.rails().can_fail_over);
    EXPECT_TEXT(secondary_rails_of(choice), "net on eno2;");
    EXPECT(!infiniband_cluster(1).choose().rails().can_fail_over);
}

TEST(a_nic_has_an_rdma_port_if_its_provider_bypasses_the_kernel_and_a_speed_if_it_is_hardware)
{
    Cluster cluster = infiniband_cluster();
    const Nic verbs = cluster.choose().nics(NodeId{0}).at(0);
    EXPECT(verbs.rdma_port == "mlx5_0:1" && verbs.speed == cluster.at(1, "ib0").speed && verbs.speed > 0);

    cluster.sources.environment = {"MOOR_PROVIDER=net"};
    const Nic tcp = cluster.choose().nics(NodeId{0}).at(0);
    EXPECT(tcp.rdma_port.empty() && tcp.speed == verbs.speed);

    const Cluster soft(
        2, [](int k) { return std::vector{rdma_nic("ib0", host_in(2, k), "rxe0", Rdma::roce, "")}; });
    const Nic rxe = soft.choose().nics(NodeId{0}).at(0);
    EXPECT(rxe.rdma_port == "rxe0:1" && rxe.speed == 0);
}
