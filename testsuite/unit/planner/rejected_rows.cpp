// The "rejected" rows of the explanation: one for each interface, with the detail left to the JSON.
#include "diagnose/rejected_rows.hpp"
#include "testsuite/unit/planner/machines.hpp"
#include "util/strings.hpp"

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;

namespace {

constexpr const char* loopback_row = "lo: loopback does not leave the node";

void expect_rows(const Cluster& cluster, const Strings& expected)
{
    EXPECT_TEXT(join(rejected_rows(cluster.choose()), "\n"), join(expected, "\n"));
}

// Each node has ib0, ib1 and so on in one subnet, and nothing else.
Cluster only_rdma_nics(int count)
{
    return {2, [=](int k) {
                std::vector<Interface> interfaces;
                interfaces.reserve(count);
                for (int nic = 0; nic < count; ++nic) {
                    interfaces.push_back(rdma_nic(fmt::format("ib{}", nic), host_in(2, 256 * nic + k),
                                                  fmt::format("mlx5_{}", nic)));
                }
                return interfaces;
            }};
}

void drop_probes_from(Cluster& cluster, const std::string& interface)
{
    cluster.probe_fault = [=](const Cluster::Hop& hop) {
        return hop.source.interface == interface && hop.to == 2 ? std::optional(timeout_probe())
                                                                : std::nullopt;
    };
}

} // namespace

TEST(interfaces_that_the_job_uses_have_no_row_and_the_json_keeps_every_provider)
{
    expect_rows(infiniband_cluster(), {loopback_row});
    expect_rows(only_rdma_nics(4), {loopback_row});
    const std::string json = explain_json(infiniband_cluster().choose());
    EXPECT_CONTAINS(json, R"({"provider":"net","subject":"ib0","reason":"no RDMA"})");
    EXPECT_CONTAINS(json, R"({"provider":"sockets","subject":"eno2","reason":"a provider of last resort"})");
}

TEST(an_unused_interface_has_one_row_that_says_how_it_falls_short)
{
    Cluster cluster = infiniband_cluster();
    cluster.sources.site = {"fallback=no"}; // so that eno2 does not stand by
    expect_rows(cluster, {"eno2: it offers no RDMA", loopback_row});
    cluster.sources.provider = "tcp";
    expect_rows(cluster, {"eno2: it is the management network", loopback_row});
    cluster.sources.iface = "eno2,*";
    expect_rows(cluster, {"ib0: the settings prefer another interface", loopback_row});
}

TEST(interfaces_with_the_same_reason_share_a_row)
{
    Cluster cluster(2, [](int k) {
        return std::vector{ethernet("a", host_in(1, k), 25'000), ethernet("b", host_in(2, k)),
                           ethernet("c", host_in(3, k), 1000)};
    });
    cluster.sources.site = {"fallback=no"};
    expect_rows(cluster, {"b, c: it is slower", loopback_row});
}

TEST(a_failed_probe_is_told_once_and_not_for_each_provider)
{
    Cluster cluster = lab();
    drop_probes_from(cluster, "ib0");
    expect_rows(cluster,
                {"net on ib0: n1 10.2.0.1 -> n2 10.2.0.2:12000  timed out after 3 s; the neighbour answers "
                 "ARP, so the link is good",
                 "docker0: a bridge that does not leave the node", "eno1: it is down", loopback_row});
}

TEST(after_a_fallback_an_interface_is_compared_with_the_one_that_was_chosen)
{
    Cluster cluster(2, [](int k) {
        return std::vector{rdma_nic("ib0", host_in(1, k), "mlx5_0"), ethernet("fast", host_in(2, k), 25'000),
                           ethernet("slow", host_in(3, k))};
    });
    // The choice is left unproved on `fast`, so that `slow` does not stand by.
    planner::NetworkChoice fallen(cluster.job());
    while (fallen.nics(NodeId{0})[0].interface == "ib0") {
        FailedProbe probe = timeout_probe();
        probe.path = fallen.paths_from(NodeId{0})[0];
        fallen.count_votes({{NodeId{0}, {}, {probe}}});
    }
    EXPECT_TEXT(rejected_rows(fallen).at(1), "slow: it is slower");
}

TEST(the_chosen_interface_has_a_row_if_a_better_provider_cannot_run_on_it)
{
    Cluster cluster = infiniband_cluster(3);
    cluster.at(1, "ib0").device->inaccessible_file = "/dev/infiniband/rdma_cm";
    expect_rows(cluster, {"verbs;ofi_rxm on ib0: this user cannot open /dev/infiniband/rdma_cm on n1, which "
                          "ib0 (mlx5_0:1) needs",
                          loopback_row});

    cluster = infiniband_cluster(3);
    cluster.at(3, "ib0").device.reset();
    expect_rows(cluster, {"verbs;ofi_rxm on ib0: no RDMA device on n3", loopback_row});
    cluster.sources.provider = "verbs"; // which leaves no candidate at all
    expect_rows(cluster, {"verbs;ofi_rxm on ib0: no RDMA device on n3",
                          "eno2: no provider that may be used is offered on it", loopback_row});
}

TEST(one_dead_nic_among_several_has_the_only_row_and_it_shows_the_failed_probe)
{
    Cluster cluster = only_rdma_nics(3);
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        const bool is_dead = hop.source.interface == "ib0" && hop.target.interface == "ib0";
        return is_dead ? std::optional(timeout_probe()) : std::nullopt;
    };
    const Strings rows = rejected_rows(cluster.choose());
    EXPECT(rows.size() == 2 && rows[1] == loopback_row);
    EXPECT_CONTAINS(
        rows[0],
        "verbs;ofi_rxm on ib0: n1 ib0 (mlx5_0:1) 10.2.0.1 -> n2 ib0 (mlx5_0:1) 10.2.0.2:12000  timed out");
}

TEST(nics_that_work_apart_but_not_together_have_a_row_that_says_why)
{
    Cluster cluster(2, [](int k) {
        return std::vector{rdma_nic("ib0", host_in(2, k), "mlx5_0"),
                           rdma_nic("ib1", host_in(3, k), "mlx5_1")};
    });
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return hop.source.interface != hop.target.interface ? std::optional(timeout_probe()) : std::nullopt;
    };
    Strings rows = rejected_rows(cluster.choose());
    EXPECT(rows.size() == 2 && rows[0].starts_with("verbs;ofi_rxm on ib0+ib1: "));
    EXPECT_CONTAINS(rows[0], "timed out");

    cluster.at(1, "ib0").strict_rp_filter = true;
    expect_rows(cluster,
                {"verbs;ofi_rxm on ib0+ib1: rp_filter=1 drops traffic between their subnets", loopback_row});
}

TEST(providers_that_the_site_denies_share_a_row)
{
    Cluster cluster = infiniband_cluster();
    cluster.sources.site = {"deny=verbs"};
    const Strings rows = rejected_rows(cluster.choose());
    EXPECT(rows.size() == 2 && rows[0] == loopback_row && rows[1].starts_with("verbs"));
    EXPECT_CONTAINS(rows[1], ": denied by deny=verbs in plugstack.conf");
}

TEST(with_fallback_off_the_interfaces_after_the_failed_one_were_not_tried)
{
    Cluster cluster = infiniband_cluster();
    cluster.sources.site = {"fallback=no"};
    drop_probes_from(cluster, "ib0");
    EXPECT_TEXT(rejected_rows(cluster.choose()).at(1), "eno2: it was not tried, because of fallback=no");
}

TEST(a_job_that_needs_no_network_or_has_a_bad_setting_has_no_rows)
{
    expect_rows(lab(1), {});
    Cluster cluster = lab();
    cluster.sources.iface = "ib0;ib1";
    expect_rows(cluster, {});
}
