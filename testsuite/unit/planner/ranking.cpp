// Which network a healthy cluster gets.
#include "testsuite/unit/planner/machines.hpp"

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;

namespace {

void expect_quietly(const Cluster& cluster, const std::string& expected)
{
    const NetworkChoice choice = cluster.choose();
    EXPECT_TEXT(outcome(choice), expected);
    EXPECT_TEXT(fallback_warning(choice), "");
}

Cluster beside_management(const std::function<Interface(int k)>& other,
                          std::uint32_t management_speed = 10'000)
{
    return {3, [=](int k) {
                return std::vector{management("eno2", host_in(1, k), management_speed), other(k)};
            }};
}

Strings providers_in_order(const NetworkChoice& choice)
{
    Strings providers;
    for (const Candidate& candidate : choice.ranking().candidates) {
        if (std::ranges::find(providers, candidate.provider) == providers.end()) {
            providers.push_back(candidate.provider);
        }
    }
    return providers;
}

} // namespace

TEST(the_fabric_beats_management_a_down_port_and_a_private_bridge)
{
    expect_quietly(lab(), "net on ib0");
}

TEST(one_build_takes_each_nics_own_provider)
{
    expect_quietly(infiniband_cluster(), "verbs;ofi_rxm on ib0");
    expect_quietly(beside_management([](int) { return rdma_nic("", "", "rdmap0s6", Rdma::efa, "efa"); }),
                   "efa on rdmap0s6");
    expect_quietly(beside_management(
                       [](int k) { return rdma_nic("hsn0", host_in(2, k), "cxi0", Rdma::slingshot, "cxi"); }),
                   "cxi on hsn0");
    expect_quietly(beside_management([](int k) {
                       return rdma_nic("ib0", host_in(2, k), "hfi1_0", Rdma::omnipath, "hfi1");
                   }),
                   "opx on ib0");
    expect_quietly(
        beside_management([](int k) { return rdma_nic("ens1", host_in(2, k), "irdma0", Rdma::roce, "ice"); }),
        "psm3 on ens1");
    expect_quietly(
        beside_management([](int k) { return rdma_nic("ens1", host_in(2, k), "mlx5_0", Rdma::roce); }),
        "verbs;ofi_rxm on ens1");
}

TEST(a_nic_that_only_libfabric_sees_is_still_used)
{
    Cluster cluster = lab();
    cluster.edit_entries = [](int, std::vector<ProviderEntry>& entries) {
        entries.push_back({"cxi", "cxi0", {}, true});
    };
    expect_quietly(cluster, "cxi on cxi0");
    EXPECT(cluster.choose().opaque());
}

TEST(psm3_on_another_vendors_nic_comes_after_tcp_and_verbs_and_only_udp_and_sockets_follow_it)
{
    EXPECT(providers_in_order(infiniband_cluster().choose()) == Strings{"verbs;ofi_rxm", "net", "net;ofi_rxm",
                                                                        "tcp;ofi_rxm", "verbs;ofi_rxd",
                                                                        "psm3", "udp;ofi_rxd", "sockets"});
}

TEST(an_unknown_provider_beats_tcp_only_with_rma_on_an_rdma_device)
{
    for (const bool rma : {true, false}) {
        Cluster cluster = infiniband_cluster();
        cluster.sources.provider = "^verbs";
        cluster.edit_entries = [=](int, std::vector<ProviderEntry>& entries) {
            entries.push_back({"novel", "mlx5_0", {}, rma});
        };
        expect_quietly(cluster, rma ? "novel on ib0" : "net on ib0");
    }
}

TEST(rdma_beats_a_faster_ethernet_and_fast_beats_slow)
{
    Cluster cluster(2, [](int k) {
        return std::vector{ethernet("slow", host_in(1, k), 25'000), ethernet("fast", host_in(2, k), 400'000),
                           rdma_nic("ib0", host_in(3, k), "mlx5_0")};
    });
    expect_quietly(cluster, "verbs;ofi_rxm on ib0");
    cluster.sources.provider = "net";
    expect_quietly(cluster, "net on fast");
}

TEST(management_loses_to_a_slower_fabric_but_not_to_a_service_port)
{
    expect_quietly(beside_management([](int k) { return ethernet("ens1", host_in(2, k), 10'000); }, 25'000),
                   "net on ens1");
    expect_quietly(beside_management([](int k) { return ethernet("bmc", host_in(2, k), 1000); }, 25'000),
                   "net on eno2");
}

TEST(a_duplicated_address_is_never_used_even_when_asked_for)
{
    Cluster cluster =
        beside_management([](int k) { return ethernet("usb0", host_in(2, std::min(k, 2)), 100'000); });
    EXPECT_TEXT(outcome(cluster.choose()), "net on eno2");
    cluster = lab();
    cluster.sources.iface = "docker0";
    EXPECT_CONTAINS(failure_message(cluster.choose()), "several nodes have the address 172.17.0.1");
}

TEST(a_private_bridge_with_its_own_address_is_used_only_by_its_very_name)
{
    Cluster cluster = lab();
    cluster.at(2, "docker0").addresses = {*IpAddress::parse("172.17.0.2/16")};
    cluster.sources.iface = "docker*";
    EXPECT_CONTAINS(failure_message(cluster.choose()), "a bridge that does not leave the node");
    cluster.sources.iface = "docker0";
    expect_quietly(cluster, "net on docker0");
}

TEST(loopback_serves_one_node_and_never_two)
{
    Cluster alone = lab(1);
    EXPECT(alone.choose().state() == NetworkChoice::State::proved);
    EXPECT(alone.choose().provider().empty());
    alone.sources.environment = {"MOOR_SHM=off"};
    expect_quietly(alone, "net on lo");
    alone.sources.iface = "eno2";
    expect_quietly(alone, "net on eno2");

    Cluster two = lab(2);
    two.sources.iface = "lo";
    EXPECT_CONTAINS(failure_message(two.choose()), "loopback does not leave the node");
}

TEST(a_fabric_is_matched_by_its_subnet_whatever_each_node_calls_it)
{
    const Cluster cluster = beside_management(
        [](int k) { return rdma_nic(k == 1 ? "ibp3s0" : "fast", host_in(2, k), fmt::format("mlx5_{}", k)); });
    expect_quietly(cluster, "verbs;ofi_rxm on ibp3s0/fast");
    EXPECT_TEXT(cluster.choose().nics(NodeId{2})[0].domain, "mlx5_3");
}

TEST(names_that_are_swapped_between_nodes_do_not_mix_two_networks)
{
    const Cluster cluster(2, [](int k) {
        return std::vector{management(k == 1 ? "eth0" : "eth1", host_in(1, k)),
                           ethernet(k == 1 ? "eth1" : "eth0", host_in(2, k))};
    });
    expect_quietly(cluster, "net on eth1/eth0");
    for (const NetworkChoice choice = cluster.choose();
         const Candidate& candidate : choice.ranking().candidates) {
        EXPECT(choice.network_of(candidate).one_subnet);
    }
}

TEST(routed_addresses_are_matched_by_name_or_else_by_traits)
{
    const auto routed = [](int k) { return fmt::format("10.{}.0.1/32", 100 + k); };
    expect_quietly(beside_management([&](int k) { return ethernet("ens1", routed(k), k * 25'000); }),
                   "net on ens1");
    expect_quietly(beside_management([&](int k) { return ethernet(fmt::format("ens{}", k), routed(k)); }),
                   "net on ens1/ens2/ens3");
}

TEST(nodes_with_nothing_in_common_still_try_their_preferred_interfaces)
{
    expect_quietly(
        Cluster(2,
                [](int k) { return std::vector{ethernet(fmt::format("e{}", k), host_in(k, 1), k * 1000)}; }),
        "net on e1/e2");
}

TEST(ipv6_is_used_where_it_is_all_that_the_nodes_share)
{
    Cluster cluster = beside_management([](int k) {
        return ethernet("ens1", fmt::format("{} fd00::{}/64", k == 2 ? "" : host_in(2, k), k));
    });
    expect_quietly(cluster, "net on ens1");
    EXPECT_TEXT(cluster.choose().nics(NodeId{0})[0].address.host(), "fd00::1");
    cluster = beside_management(
        [](int k) { return ethernet("ens1", fmt::format("{} fd00::{}/64", host_in(2, k), k)); });
    EXPECT_TEXT(cluster.choose().nics(NodeId{0})[0].address.host(), "10.2.0.1");
}

TEST(link_local_addresses_and_tunnels_serve_only_when_nothing_better_does)
{
    Cluster bare =
        beside_management([](int k) { return ethernet("ens1", fmt::format("fe80::{}/64", k), 100'000); });
    Cluster tunnelled = beside_management([](int k) {
        Interface tunnel = ethernet("ens1", host_in(9, k), 100'000);
        tunnel.medium = Medium::tunnel;
        return tunnel;
    });
    for (Cluster* cluster : {&bare, &tunnelled}) {
        expect_quietly(*cluster, "net on eno2");
        cluster->sources.site = {"deny=eno2"};
        expect_quietly(*cluster, "net on ens1");
    }
}

TEST(alike_nics_share_the_load_and_a_slower_one_on_their_subnet_does_not)
{
    expect_quietly(Cluster(2,
                           [](int k) {
                               return std::vector{ethernet("a", host_in(2, k)),
                                                  ethernet("b", host_in(2, 100 + k)),
                                                  ethernet("c", host_in(2, 200 + k), 1000)};
                           }),
                   "net on a+b");
}

TEST(an_rdma_device_or_a_network_that_only_some_nodes_have_is_no_fault)
{
    Cluster cluster = infiniband_cluster(3);
    cluster.at(3, "ib0").device.reset();
    expect_quietly(cluster, "net on ib0");
    cluster.inventories[2].interfaces.pop_back();
    expect_quietly(cluster, "net on eno2");
    EXPECT_CONTAINS(explain_text(cluster.choose()),
                    "ib0 (mlx5_0:1) on n[1-2]: the other nodes have nothing like it");
}

TEST(a_port_that_was_never_cabled_is_no_fault)
{
    expect_quietly(beside_management([](int) {
                       Interface uncabled = rdma_nic("ib0", "", "mlx5_0");
                       uncabled.state = LinkState::unplugged;
                       return uncabled;
                   }),
                   "net on eno2");
}

TEST(a_list_orders_unlike_networks_and_joins_alike_ones)
{
    Cluster cluster = lab();
    cluster.sources.iface = "eno2,ib0";
    expect_quietly(cluster, "net on eno2");

    Cluster rails(2, [](int k) {
        return std::vector{rdma_nic("ib0", host_in(2, k), "mlx5_0"), rdma_nic("ib1", host_in(3, k), "mlx5_1"),
                           rdma_nic("ib2", host_in(4, k), "mlx5_2")};
    });
    rails.sources.environment = {"UCX_NET_DEVICES=mlx5_0:1,mlx5_2:1"};
    expect_quietly(rails, "verbs;ofi_rxm on ib0+ib2");
}

TEST(every_tcp_provider_can_be_selected)
{
    Cluster cluster = lab();
    for (const auto& [selector, expected] : {std::pair("net", "net"),
                                             {"tcp", "tcp;ofi_rxm"},
                                             {"TCP;rxm", "tcp;ofi_rxm"},
                                             {"udp;ofi_rxd", "udp;ofi_rxd"},
                                             {"^net,tcp", "udp;ofi_rxd"},
                                             {"verbs,sockets,net", "sockets"}}) {
        cluster.sources.provider = selector;
        expect_quietly(cluster, std::string(expected) + " on ib0");
    }
}

TEST(the_sites_default_is_a_preference_unless_fallback_is_off)
{
    Cluster cluster = lab();
    cluster.sources.site = {"iface=eno2", "provider=tcp"};
    expect_quietly(cluster, "tcp;ofi_rxm on eno2");
    cluster.sources.site = {"iface=hsn0", "provider=cxi"};
    expect_quietly(cluster, "net on ib0");
    cluster.sources.site.emplace_back("fallback=no");
    EXPECT_CONTAINS(failure_message(cluster.choose()),
                    "no interface on n[1-2] matches iface=hsn0 in plugstack.conf");
}

TEST(a_user_who_only_excludes_keeps_the_sites_default)
{
    Cluster cluster = lab();
    cluster.sources.site = {"iface=eno2", "provider=udp"};
    cluster.sources.environment = {"OMPI_MCA_btl_tcp_if_exclude=lo,docker0", "FI_PROVIDER=^sockets"};
    expect_quietly(cluster, "udp;ofi_rxd on eno2");
    cluster.sources.environment = {"MOOR_IFACE=^eno2", "FI_PROVIDER=^udp"};
    expect_quietly(cluster, "net on ib0");
    cluster.sources.site = {"iface=eno2", "fallback=no"};
    EXPECT_CONTAINS(failure_message(cluster.choose()),
                    "matches MOOR_IFACE=^eno2 and iface=eno2 in plugstack.conf");
}

TEST(the_sites_deny_beats_the_user)
{
    Cluster cluster = lab();
    cluster.sources.site = {"deny=10.2.0.0/16", "deny=net"};
    expect_quietly(cluster, "tcp;ofi_rxm on eno2");
    cluster.sources.iface = "ib0";
    EXPECT_CONTAINS(failure_message(cluster.choose()),
                    "deny=10.2.0.0/16,net in plugstack.conf rules out --moor-iface=ib0 on n[1-2]");
}

TEST(a_host_with_thousands_of_container_ports_still_finds_its_fabric)
{
    const Cluster cluster(2, [](int k) {
        std::vector<Interface> interfaces(3000, ethernet("", ""));
        for (std::size_t index = 0; index < interfaces.size(); ++index) {
            interfaces[index] = ethernet(fmt::format("cali{}", index), "fe80::ecee/64");
            interfaces[index].state = index % 2 == 0 ? LinkState::enslaved : LinkState::up;
        }
        interfaces.push_back(ethernet("ib0", host_in(2, k)));
        return interfaces;
    });
    expect_quietly(cluster, "net on ib0");
}

TEST(a_single_nic_nodes_record_is_under_256_bytes)
{
    Cluster cluster(
        2, [](int k) { return std::vector{rdma_nic("ibp65s0", host_in(2, k) + " fe80::1/64", "mlx5_0")}; });
    cluster.inventories[0].name = "compute-10000";
    cluster.ranks_per_node = 128;
    ck_assert_uint_lt(encode(cluster.job().nodes[0]).size(), 256);
}
