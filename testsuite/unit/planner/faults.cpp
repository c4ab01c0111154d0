// Falling back to a worse network, finding none, and the messages for both.
#include "testsuite/unit/planner/machines.hpp"

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;
using namespace std::chrono_literals;

namespace {

using Fault = std::optional<FailedProbe>;

Fault when(bool happens, const FailedProbe& probe)
{
    return happens ? Fault(probe) : std::nullopt;
}

Cluster rail_cluster(int rails, bool one_subnet)
{
    return {4, [=](int k) {
                std::vector<Interface> interfaces = {management("eno2", host_in(1, k))};
                for (int rail = 0; rail < rails; ++rail) {
                    interfaces.push_back(
                        rdma_nic(fmt::format("ib{}", rail),
                                 one_subnet ? host_in(2, 256 * rail + k) : host_in(2 + rail, k),
                                 fmt::format("mlx5_{}", rail)));
                }
                return interfaces;
            }};
}

std::chrono::milliseconds time_spent(const NetworkChoice& choice)
{
    std::chrono::milliseconds total = {};
    for (const RoundResult& round : choice.job().rounds) {
        total += round.votes.empty() || round.votes[0].probes.empty() ? 0ms : round.votes[0].probes[0].waited;
    }
    return total;
}

} // namespace

TEST(a_firewall_is_named_with_both_ends_the_cause_and_the_cure)
{
    Cluster cluster = lab();
    cluster.sources.site = {"ports=12000-12999"};
    cluster.probe_fault = [](const Cluster::Hop& hop) { return when(hop.to == 2, timeout_probe()); };
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(failure_message(choice),
                "n1 and n2 cannot reach each other on any network\n"
                "  ib0   net          n1 10.2.0.1 -> n2 10.2.0.2:12000  timed out after 3 "
                "s; the neighbour answers ARP, so the link is good\n"
                "  eno2  net          n1 10.1.0.1 -> n2 10.1.0.2:12000  timed out after 2 "
                "s; the neighbour answers ARP, so the link is good\n"
                "  ib0   udp;ofi_rxd  n1 10.2.0.1 -> n2 10.2.0.2:12000  timed out after 1 "
                "s; the neighbour answers ARP, so the link is good\n"
                "  eno2  udp;ofi_rxd  n1 10.1.0.1 -> n2 10.1.0.2:12000  timed out after 0.5 "
                "s; the neighbour answers ARP, so the link is good\n"
                "  ranks: 0-1 on n1; 2-3 on n2\n"
                "  likely cause: a firewall on n2\n"
                "  try: open TCP ports 12000-12999 between the nodes, or set ports= in "
                "plugstack.conf to a range that is open");
    EXPECT(time_spent(choice) == 6500ms);
}

TEST(a_firewall_that_passes_udp_does_not_end_the_job)
{
    Cluster cluster = lab();
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return when(hop.provider != "udp;ofi_rxd", {{}, Symptom::refused});
    };
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(outcome(choice), "udp;ofi_rxd on ib0");
    EXPECT_CONTAINS(fallback_warning(choice), "the connection was refused");
    EXPECT_CONTAINS(fallback_warning(choice), "a firewall on n[1-2]");
}

TEST(one_cut_off_node_is_told_from_its_healthy_partners)
{
    for (const int nodes : {3, 4, 5, 512}) {
        Cluster cluster = lab(nodes);
        cluster.probe_fault = [](const Cluster::Hop& hop) {
            return when(hop.from == 3 || hop.to == 3, timeout_probe(NeighbourState::silent));
        };
        const NetworkChoice choice = cluster.choose();
        EXPECT_CONTAINS(failure_message(choice), "n3 cannot reach the other nodes on any network");
        EXPECT_CONTAINS(failure_message(choice), "a cable, switch port or VLAN of ib0 on n3\n");
        EXPECT_CONTAINS(failure_message(choice), "ranks: 4-5 on n3\n");
        EXPECT(choice.job().rounds.size() == 2);
    }
}

TEST(an_unplugged_fabric_is_named_and_left_or_with_fallback_off_stops_the_job)
{
    for (const int first : {1, 3}) {
        Cluster cluster = lab(3);
        for (int k = first; k <= 3; ++k) {
            cluster.at(k, "ib0").state = LinkState::unplugged;
            cluster.at(k, "ib0").speed = 0;
        }
        const std::string expected = first == 1 ? "ib0 has no carrier on n[1-3]" : "ib0 has no carrier on n3";
        EXPECT_TEXT(outcome(cluster.choose()), "net on eno2");
        EXPECT_CONTAINS(fallback_warning(cluster.choose()), expected);
        cluster.sources.environment = {"MOOR_FALLBACK=no"};
        EXPECT_CONTAINS(failure_message(cluster.choose()), expected);
        EXPECT_CONTAINS(failure_message(cluster.choose()), "fallback=no");
    }
}

TEST(a_failed_probe_ends_the_job_when_fallback_is_off)
{
    Cluster cluster = lab();
    cluster.sources.site = {"fallback=no"};
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return when(hop.source.interface == "ib0", timeout_probe());
    };
    EXPECT_TEXT(outcome(cluster.choose()), "nothing");
    EXPECT_LACKS(failure_message(cluster.choose()), "eno2");
}

TEST(lost_large_messages_are_blamed_on_the_mtu)
{
    Cluster cluster = lab();
    cluster.at(1, "ib0").mtu = 9000;
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return when(hop.source.interface == "ib0", {{}, Symptom::large_lost});
    };
    EXPECT_TEXT(outcome(cluster.choose()), "net on eno2");
    EXPECT_CONTAINS(fallback_warning(cluster.choose()), "MTU 9000 on n1 and 1500 on n2");
}

TEST(a_wrong_peer_a_missing_route_and_a_providers_error_each_get_their_own_message)
{
    for (const auto& [symptom, words] : {std::pair(Symptom::wrong_peer, "another host has the address of n2"),
                                         {Symptom::unreachable, "a missing route on n1"},
                                         {Symptom::error, "Cannot allocate memory"}}) {
        Cluster cluster = lab();
        const FailedProbe probe = {{}, symptom, NeighbourState::unknown, {}, "Cannot allocate memory"};
        cluster.probe_fault = [&](const Cluster::Hop& hop) { return when(hop.to == 2, probe); };
        EXPECT_CONTAINS(failure_message(cluster.choose()), words);
    }
}

TEST(a_provider_that_fails_on_one_node_is_left_by_all)
{
    for (const auto& [mode, words] : {std::pair(FailureMode::failed, "cannot open"),
                                      {FailureMode::crashed, "crashed on"},
                                      {FailureMode::hung, "hung on"}}) {
        Cluster cluster = infiniband_cluster(4);
        const FailedTrial trial = {mode, 0, "fi_domain: No data available"};
        cluster.trial_fault = [&](const std::string& provider, int k) {
            return provider == "verbs;ofi_rxm" && k == 3 ? std::optional(trial) : std::nullopt;
        };
        cluster.probe_fault = [](const Cluster::Hop& hop) {
            return when(hop.provider == "verbs;ofi_rxm" && hop.to == 3, timeout_probe());
        };
        const NetworkChoice choice = cluster.choose();
        EXPECT_TEXT(outcome(choice), "net on ib0");
        EXPECT_CONTAINS(fallback_warning(choice),
                        fmt::format("{} ib0 (mlx5_0:1) of n3: fi_domain: No data available", words));
        EXPECT_LACKS(fallback_warning(choice), "timed out");
    }
}

TEST(rdma_never_slips_to_tcp_in_silence)
{
    const auto warning_if = [](const std::function<void(Cluster&)>& add_fault) {
        Cluster cluster = infiniband_cluster();
        cluster.probe_fault = [](const Cluster::Hop& hop) {
            return when(!hop.source.address, timeout_probe());
        };
        add_fault(cluster);
        const NetworkChoice choice = cluster.choose();
        EXPECT_TEXT(choice.provider(), "net");
        return fallback_warning(choice);
    };
    EXPECT_CONTAINS(warning_if([](Cluster& it) { it.at(2, "ib0").addresses.clear(); }),
                    "ib0 (mlx5_0:1) has no IP address on n2");
    EXPECT_CONTAINS(warning_if([](Cluster& it) {
                        it.at(1, "ib0").device->inaccessible_file = "/dev/infiniband/uverbs0";
                    }),
                    "this user cannot open /dev/infiniband/uverbs0 on n1");
    EXPECT_CONTAINS(warning_if([](Cluster& it) { it.at(2, "ib0").state = LinkState::unmanaged; }),
                    "subnet manager");
    EXPECT_CONTAINS(warning_if([](Cluster& it) {
                        it.inventories[0].interfaces.back() = it.inventories[1].interfaces.back() =
                            rdma_nic("", "", "mlx5_0");
                    }),
                    "mlx5_0 has no IP address on n[1-2]");
    EXPECT_CONTAINS(warning_if([](Cluster& it) {
                        it.edit_entries = [](int, std::vector<ProviderEntry>& entries) {
                            std::erase_if(entries, [](const ProviderEntry& entry) {
                                return entry.provider.starts_with("verbs");
                            });
                        };
                    }),
                    "libfabric does not offer verbs;ofi_rxm on n[1-2]");
}

TEST(a_job_falls_back_only_within_what_the_user_selected)
{
    Cluster cluster = lab();
    cluster.sources.environment = {"HYDRA_IFACE=ib0"};
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return when(hop.source.interface == "ib0", timeout_probe());
    };
    EXPECT_CONTAINS(failure_message(cluster.choose()), "on any network allowed by HYDRA_IFACE=ib0");
    cluster.sources.environment = {"MOOR_IFACE=ib0,eno2"};
    EXPECT_TEXT(outcome(cluster.choose()), "net on eno2");
}

TEST(an_interface_that_is_missing_down_or_without_an_address_stops_the_job_with_a_list)
{
    Cluster cluster = lab();
    const auto failure_with = [&](const char* selector) {
        cluster.sources.iface = selector;
        std::string text = failure_message(cluster.choose());
        EXPECT_CONTAINS(
            text,
            "n1 has lo 127.0.0.1/8, eno1 (down), docker0 172.17.0.1/16, eno2 10.1.0.1/16, ib0 10.2.0.1/16");
        return text;
    };
    EXPECT_CONTAINS(failure_with("ib9"), "no interface on n[1-2] matches --moor-iface=ib9");
    EXPECT_CONTAINS(failure_with("ibo"), "did you mean ib0?");
    EXPECT_CONTAINS(failure_with("eno1"), "it is down");
    cluster.at(2, "ib0").addresses.clear();
    EXPECT_CONTAINS(failure_with("ib0"), "ib0 has no IP address on n2");
    cluster.at(2, "ib0").name = "fast0";
    EXPECT_CONTAINS(failure_with("ib0"), "no interface on n2 matches");
}

TEST(a_missing_provider_is_answered_with_those_on_offer)
{
    Cluster cluster = lab(100);
    cluster.sources.environment = {"FI_PROVIDER=tpc;ofi_rxm"};
    Job job = cluster.job();
    job.nodes[6].provider_hint = "FI_PROVIDER_PATH is wrong";
    const std::string text = failure_message(NetworkChoice(job));
    EXPECT_CONTAINS(
        text,
        "no provider on n[1-100] matches FI_PROVIDER=tpc;ofi_rxm\n  n[1-100] can use sockets, udp;ofi_rxd");
    EXPECT_CONTAINS(text, "did you mean tcp;ofi_rxm?");
    EXPECT_CONTAINS(text, "n7 reports: FI_PROVIDER_PATH is wrong");
}

TEST(the_same_error_on_many_nodes_is_said_once)
{
    Job job = lab(64).job();
    for (int index = 8; index < 32; ++index) {
        job.nodes[index].error = "libfabric is missing";
    }
    EXPECT_TEXT(failure_message(NetworkChoice(job)), "on n[9-32]: libfabric is missing");
}

TEST(rails_that_are_separate_by_design_cost_one_round_and_no_warning)
{
    for (const char* fallback : {"fallback=yes", "fallback=no"}) {
        Cluster cluster = rail_cluster(4, false);
        cluster.sources.site = {fallback};
        EXPECT_TEXT(outcome(cluster.choose()), "verbs;ofi_rxm on ib[0-3]");
        cluster.probe_fault = [](const Cluster::Hop& hop) {
            return when(hop.source.interface != hop.target.interface, timeout_probe());
        };
        EXPECT_TEXT(outcome(cluster.choose()), "verbs;ofi_rxm on ib0");
        EXPECT_TEXT(fallback_warning(cluster.choose()), "");
    }
}

TEST(rails_are_not_crossed_where_the_kernel_would_drop_it)
{
    for (const bool one_subnet : {true, false}) {
        Cluster cluster = rail_cluster(2, one_subnet);
        cluster.at(1, "ib0").strict_rp_filter = true;
        EXPECT_TEXT(outcome(cluster.choose()),
                    one_subnet ? "verbs;ofi_rxm on ib0+ib1" : "verbs;ofi_rxm on ib0");
        EXPECT_TEXT(fallback_warning(cluster.choose()), "");
    }
}

TEST(one_dead_nic_among_many_does_not_cost_rdma)
{
    Cluster cluster = rail_cluster(8, true);
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return when((hop.from == 2 && hop.source.interface == "ib0") ||
                        (hop.to == 2 && hop.target.interface == "ib0"),
                    timeout_probe());
    };
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(outcome(choice), "verbs;ofi_rxm on ib1");
    EXPECT(choice.job().rounds.size() == 2);
    EXPECT_CONTAINS(fallback_warning(choice), "n2 ib0 (mlx5_0:1) 10.2.0.2:12000");
}

TEST(a_job_whose_many_nics_all_fail_gives_up_in_nine_seconds_of_probing)
{
    for (const bool one_subnet : {true, false}) {
        Cluster cluster = rail_cluster(32, one_subnet);
        cluster.probe_fault = [](const Cluster::Hop&) { return Fault(timeout_probe()); };
        const NetworkChoice choice = cluster.choose();
        EXPECT_TEXT(outcome(choice), "nothing");
        ck_assert_int_le(time_spent(choice).count(), 9000);
    }
}

TEST(a_path_that_dies_on_first_use_gets_the_same_words_as_a_probe)
{
    const NetworkChoice choice = lab(8).choose();
    const std::string text = dead_path_message(
        choice, {{NodeId{0}, 0, NodeId{6}, 0}, Symptom::timed_out, NeighbourState::answers, 3s});
    EXPECT_CONTAINS(
        text, "n1 cannot reach n7 on ib0\n  ib0  net  n1 10.2.0.1 -> n7 10.2.0.7:12000  timed out after 3 s");
    EXPECT_CONTAINS(text, "a firewall on n7");
}

TEST(a_vote_that_does_not_fit_the_proposal_is_refused)
{
    NetworkChoice choice(lab().job());
    const FailedProbe outside = {{NodeId{0}, 0, NodeId{1}, 1}};
    for (const Vote& vote :
         {Vote{NodeId{2}, FailedTrial{}}, Vote{NodeId{0}, {}, {outside}}, Vote{NodeId{0}, {}, {}, {0, 1}}}) {
        EXPECT_CONTAINS(unit::error_of([&] { choice.count_votes({vote}); }), "not part of the network");
    }
    EXPECT(choice.state() == NetworkChoice::State::probing);
}
