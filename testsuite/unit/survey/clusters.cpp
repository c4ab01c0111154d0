// Each kind of cluster takes its fast fabric, from the survey onwards.
#include "testsuite/unit/survey/staged_job.hpp"

using namespace moor;
using namespace moor::staged;

namespace {

const ProviderEntry ucx_entry = {"ucx", "ucx", {}, true};

void stage_without_ipoib(StagedNode& node)
{
    node.add_verbs_card({"mlx5_0"}, 0);
    node.list({"psm3", "mlx5_0", {}, true});
    node.list(ucx_entry);
}

void stage_two_subnets(StagedNode& node)
{
    node.add_verbs_card({.name = "mlx5_0", .netdev = "ib0"}, 2);
    node.add_verbs_card({.name = "mlx5_1", .netdev = "ib1"}, 3);
    node.list(ucx_entry);
}

void stage_ipoib_bond(StagedNode& node)
{
    node.add_management_roce();
    for (const std::string unit : {"0", "1"}) {
        node.add_netdev("ib" + unit, Medium::infiniband, 0, LinkState::enslaved);
        node.add_card({.name = "mlx5_" + unit, .netdev = "ib" + unit});
        node.list_verbs({"mlx5_" + unit}, unit == "1" ? 2 : 0);
    }
    node.add_netdev("bond0", Medium::infiniband, 2);
}

// The netdev that is called ib0 belongs to a slower Mellanox card.
void stage_omnipath(StagedNode& node, int cards)
{
    node.add_verbs_card({.name = "mlx4_0", .driver = "mlx4_core", .gigabits = 56, .netdev = "ib0"}, 9);
    for (int unit = 0; unit < cards; ++unit) {
        const std::string name = fmt::format("hfi1_{}", unit);
        node.add_verbs_card({name, "hfi1", "InfiniBand", 100, fmt::format("opa{}", unit)}, 2);
        node.write("/dev/" + name, "rw");
        node.write("/sys/class/infiniband/" + name + "/device", fmt::format("0000:5{}:00.0", unit));
    }
}

} // namespace

TEST(infiniband_without_ipoib_runs_on_gids_and_has_ethernet_as_its_standby)
{
    const StagedJob job = {stage_without_ipoib};
    job.expect_quietly("verbs;ofi_rxm on mlx5_0");
    EXPECT_TEXT(job.rail_of(200), "mlx5_0 mlx5_0:1 ");
    const planner::NetworkChoice choice = job.choose();
    EXPECT(choice.opaque() && choice.rails().count() == 2 && choice.rail(1).provider == "tcp");
}

TEST(without_ipoib_ucx_and_then_rxd_come_before_the_management_network_and_psm3_after_it)
{
    StagedJob job = {.stage = stage_without_ipoib, .management_speed = 100'000};
    for (const char* expected :
         {"ucx on mlx5_0", "verbs;ofi_rxd on mlx5_0", "tcp on eno1", "psm3 on mlx5_0"}) {
        job.broken.push_back(job.choose().provider());
        const planner::NetworkChoice choice = job.choose();
        EXPECT_TEXT(outcome(choice), expected);
        EXPECT_CONTAINS(diagnose::fallback_warning(choice),
                        "mlx5_0 has no IP address on n[1-2], and GIDs did not work: ");
    }
}

TEST(tcp_has_time_to_repeat_a_syn_after_the_rdma_providers_have_timed_out)
{
    const StagedJob job = {.stage = stage_without_ipoib,
                           .broken = {"verbs;ofi_rxm", "ucx", "verbs;ofi_rxd", "tcp"}};
    const planner::NetworkChoice choice = job.choose();
    std::string waits;
    for (const RoundResult& round : choice.job().rounds) {
        if (!round.votes.empty()) {
            waits += fmt::format("{} {}, ", round.provider, round.votes[0].probes.at(0).waited.count());
        }
    }
    EXPECT_TEXT(waits, "verbs;ofi_rxm 3000, ucx 2000, verbs;ofi_rxd 1000, tcp 2000, ");
}

TEST(with_fallback_off_ucx_is_tried_after_gids_but_nothing_slower_is)
{
    StagedJob job = {
        .stage = stage_without_ipoib, .environment = {"MOOR_FALLBACK=no"}, .broken = {"verbs;ofi_rxm"}};
    EXPECT_TEXT(outcome(job.choose()), "ucx on mlx5_0");
    job.broken.emplace_back("ucx");
    const planner::NetworkChoice choice = job.choose();
    EXPECT_TEXT(outcome(choice), "nothing");
    EXPECT_CONTAINS(diagnose::failure_message(choice), "GIDs did not work");
    EXPECT_CONTAINS(diagnose::failure_message(choice), " ucx ");
}

TEST(two_subnets_are_two_rails_of_verbs_although_ucx_could_take_both)
{
    for (const bool is_filtered : {false, true}) {
        for (const char* fallback : {"MOOR_FALLBACK=yes", "MOOR_FALLBACK=no"}) {
            const StagedJob job = {.stage = stage_two_subnets,
                                   .environment = {fallback},
                                   .separate_fabrics = !is_filtered,
                                   .strict_rp_filter = is_filtered};
            job.expect_quietly("verbs;ofi_rxm on ib0");
            const planner::NetworkChoice choice = job.choose();
            EXPECT(choice.job().rounds.size() == (is_filtered ? 1 : 2));
            EXPECT(choice.rails().secondary.at(0).is_active);
        }
    }
}

TEST(a_job_too_large_for_verbs_takes_ucx_on_both_subnets_unless_the_fabrics_are_separate)
{
    StagedJob job = {.stage = stage_two_subnets, .nodes = 18, .environment = {"MOOR_FALLBACK=no"}};
    job.expect_quietly("ucx on ib0+ib1");
    job.separate_fabrics = true;
    job.expect_quietly("ucx on ib0");
    EXPECT(job.choose().job().rounds.size() == 2);
}

TEST(separate_fabrics_without_addresses_cost_one_round_and_no_warning)
{
    const auto stage = [](StagedNode& node) {
        stage_without_ipoib(node);
        node.add_verbs_card({"mlx5_1"}, 0);
    };
    const StagedJob job = {.stage = stage, .environment = {"MOOR_FALLBACK=no"}, .separate_fabrics = true};
    job.expect_quietly("verbs;ofi_rxm on mlx5_0");
    EXPECT(job.choose().job().rounds.size() == 2);
}

TEST(a_roce_port_with_no_address_must_be_faster_than_the_management_networks_card)
{
    for (const int gigabits : {25, 100, 200}) {
        const auto stage = [&](StagedNode& node) {
            const StagedCard card = {"mlx5_0", "mlx5_core", "Ethernet", 100, "eno1"};
            node.add_card(card);
            node.list_verbs(card, 1);
            const StagedCard spare = {"mlx5_1", "mlx5_core", "Ethernet", gigabits, "ens1"};
            node.add_netdev("ens1", Medium::ethernet, 0).addresses = {*IpAddress::parse("fe80::1/64")};
            node.write("/sys/class/net/ens1/speed", std::to_string(1000 * gigabits));
            node.add_card(spare);
            node.list_verbs(spare, 0);
        };
        const planner::NetworkChoice choice = StagedJob{.stage = stage, .management_speed = 100'000}.choose();
        const std::string expected = gigabits > 100 ? "ens1" : "eno1";
        EXPECT_TEXT(outcome(choice), "verbs;ofi_rxm on " + expected);
        EXPECT_TEXT(planner::preferred_interfaces(choice.job().nodes[0].interfaces, {}, 2).at(0)->name,
                    expected);
    }
}

TEST(ucx_does_not_hide_that_a_container_lacks_the_device_files)
{
    for (const int network : {0, 2}) {
        std::string missing = "/dev/infiniband/";
        const StagedJob job = {[&](StagedNode& node) {
            node.add_netdev("ib0", Medium::infiniband, network);
            node.add_card({.name = "mlx5_0", .netdev = "ib0"});
            node.list(ucx_entry);
            node.remove(missing);
        }};
        const planner::NetworkChoice choice = job.choose();
        EXPECT(choice.provider() == "tcp" && choice.job().rounds.size() == 1);
        EXPECT_CONTAINS(diagnose::fallback_warning(choice), "cannot open /dev/infiniband/uverbs");
        EXPECT_LACKS(diagnose::fallback_warning(choice), "no IP address");
        missing = "/dev/infiniband/rdma_cm";
        job.expect_quietly("ucx on ib0");
    }
}

TEST(ucxs_own_variables_are_ignored_only_by_other_providers)
{
    StagedJob job = {.stage = stage_without_ipoib, .environment = {"UCX_TLS=rc"}};
    EXPECT_CONTAINS(diagnose::explain_text(job.choose()), "ignored   UCX_TLS");
    job.environment.emplace_back("MOOR_PROVIDER=ucx");
    EXPECT_CONTAINS(diagnose::explain_text(job.choose()), "honoured  UCX_TLS: read by the ucx provider");
}

TEST(ucx_can_be_selected_by_its_own_name_and_by_intels)
{
    for (const char* setting : {"MOOR_PROVIDER=ucx", "I_MPI_OFI_PROVIDER=mlx"}) {
        const StagedJob job = {.stage = stage_without_ipoib, .environment = {setting}};
        job.expect_quietly("ucx on mlx5_0");
        EXPECT_TEXT(job.rail_of(0), "ucx mlx5_0:1 ");
    }
}

TEST(ucx_without_a_mellanox_card_runs_only_on_request)
{
    StagedJob job = {[](StagedNode& node) { node.list(ucx_entry); }};
    job.expect_quietly("tcp on eno1");
    job.environment = {"MOOR_PROVIDER=ucx"};
    job.expect_quietly("ucx on eno1");
}

TEST(compute_cards_without_addresses_beat_a_storage_card_that_has_one)
{
    for (const int gigabits : {400, 200}) {
        const StagedJob job = {[&](StagedNode& node) {
            node.add_verbs_card({.name = "mlx5_8", .netdev = "ibs1"}, 2);
            for (const std::string unit : {"0", "1", "2", "3"}) {
                node.add_verbs_card({.name = "mlx5_" + unit, .gigabits = gigabits, .netdev = "ibp" + unit},
                                    0);
            }
        }};
        job.expect_quietly("verbs;ofi_rxm on ibp[0-3]");
        EXPECT_TEXT(job.rail_of(3), "mlx5_3 mlx5_3:1 ");
        const planner::NetworkChoice choice = job.choose();
        EXPECT_TEXT(choice.network_of(choice.rail(1)).name, "ibs1");
        const auto preferred = planner::preferred_interfaces(choice.job().nodes[0].interfaces, {}, 2);
        EXPECT(preferred.size() == 4 && preferred[0]->name == "ibp0");
    }
}

TEST(of_two_equal_ports_the_one_with_an_address_is_taken_whatever_their_mtus)
{
    const StagedJob job = {[](StagedNode& node) {
        node.add_verbs_card({.name = "mlx5_0", .netdev = "ib0"}, 0);
        node.add_verbs_card({.name = "mlx5_1", .netdev = "ib1"}, 2);
        node.list(ucx_entry);
    }};
    job.expect_quietly("verbs;ofi_rxm on ib1");
    EXPECT_TEXT(job.rail_of(0), "mlx5_1  10.2.0.1");
}

TEST(an_ipoib_bond_has_the_device_and_speed_of_its_active_port)
{
    StagedJob job = {[](StagedNode& node) {
        stage_ipoib_bond(node);
        node.write("/sys/class/net/bond0/bonding/slaves", "ib0 ib1");
        node.write("/sys/class/net/bond0/bonding/active_slave", "ib1");
    }};
    job.management_speed = 10'000;
    job.expect_quietly("verbs;ofi_rxm on bond0");
    EXPECT_TEXT(job.rail_of(0), "mlx5_1  10.2.0.1");

    StagedNode node(1);
    job.stage(node);
    survey::NodeSnapshot without_libfabric = node.snapshot();
    without_libfabric.entries.clear();
    const Interface bond = survey::replay(without_libfabric, {}).interfaces.back();
    EXPECT(bond.label() == "bond0 (mlx5_1:1)" && bond.speed == 200'000);
}

TEST(a_netdev_that_sysfs_ties_to_no_card_takes_the_card_of_its_verbs_domain)
{
    StagedJob job = {.stage = stage_ipoib_bond, .management_speed = 10'000};
    job.expect_quietly("verbs;ofi_rxm on bond0");
    job.environment = {"MOOR_IFACE=^mlx5_1"};
    job.expect_quietly("verbs;ofi_rxm on eno1");
}

TEST(opx_is_tied_to_its_card_under_every_name_that_its_domain_has_had)
{
    for (const char* domain : {"hfi1", "ib0", "hfi1_0"}) {
        const StagedJob job = {[&](StagedNode& node) {
            stage_omnipath(node, 1);
            node.list({"psm2", "hfi1_0", {}, true});
            node.list({"opx", domain, {}, true});
        }};
        job.expect_quietly("opx on opa0");
        EXPECT_TEXT(job.rail_of(0), domain + std::string(" hfi1_0:1 "));
    }
}

TEST(each_of_two_omnipath_cards_can_be_selected)
{
    const auto rail_with = [](const auto&... entries) {
        const auto stage = [&](StagedNode& node) {
            stage_omnipath(node, 2);
            (node.list(entries), ...);
        };
        return StagedJob{.stage = stage, .environment = {"MOOR_IFACE=hfi1_1"}}.rail_of(0);
    };
    const auto entry = [](const char* provider, const char* domain, const char* device = "",
                          const char* pci = "") {
        return ProviderEntry{provider, domain, {}, true, device, pci};
    };
    EXPECT_TEXT(rail_with(entry("opx", "hfi1")), "hfi1 hfi1_1:1 ");
    EXPECT_TEXT(rail_with(entry("opx", "ib0"), entry("opx", "ib1")), "ib1 hfi1_1:1 ");
    EXPECT_TEXT(rail_with(entry("psm2", "hfi1_0;hfi1_1"), entry("psm2", "hfi1_0"), entry("psm2", "hfi1_1")),
                "hfi1_1 hfi1_1:1 ");
    EXPECT_TEXT(rail_with(entry("opx", "a", "hfi1_0"), entry("opx", "b", "hfi1_1")), "b hfi1_1:1 ");
    EXPECT_TEXT(rail_with(entry("opx", "a", "", "0000:50:00.0"), entry("opx", "b", "", "0000:51:00.0")),
                "b hfi1_1:1 ");
}

TEST(an_omnipath_card_whose_device_file_cannot_be_opened_is_reported)
{
    const StagedJob job = {[](StagedNode& node) {
        node.add_verbs_card({"hfi1_0", "hfi1", "InfiniBand", 100, "ib0"}, 2);
    }};
    const planner::NetworkChoice choice = job.choose();
    EXPECT_TEXT(outcome(choice), "verbs;ofi_rxm on ib0");
    EXPECT_CONTAINS(diagnose::fallback_warning(choice), "try: let jobs and containers use /dev/hfi1_0");
}

TEST(efa_and_slingshot_take_their_own_providers)
{
    const StagedJob efa = {[](StagedNode& node) {
        node.add_card({"rdmap0s6", "efa", "Unspecified", 100});
        node.list({"efa", "rdmap0s6-rdm", {}, true, "rdmap0s6"});
        node.list({"efa;ofi_rxd", "rdmap0s6-dgrm", {}, true, "rdmap0s6"});
    }};
    efa.expect_quietly("efa on rdmap0s6");
    EXPECT_TEXT(efa.rail_of(0), "rdmap0s6-rdm rdmap0s6:1 ");

    const StagedJob slingshot = {[](StagedNode& node) {
        for (const std::string unit : {"0", "1"}) {
            node.add_netdev("hsn" + unit, Medium::ethernet, 2);
            node.write("/sys/class/net/hsn" + unit + "/speed", "200000");
            node.write(fmt::format("/sys/class/cxi/cxi{0}/device/net/hsn{0}/dev_port", unit), "0");
            node.write("/dev/cxi" + unit, "rw");
            node.list({"cxi", "cxi" + unit, {}, true, "cxi" + unit});
        }
    }};
    slingshot.expect_quietly("cxi on hsn0+hsn1");
}

TEST(psm3_takes_a_cards_own_domain_and_its_automatic_one_only_if_there_is_no_other)
{
    for (const bool lists_each : {true, false}) {
        const StagedJob job = {[&](StagedNode& node) {
            node.list({"psm3", lists_each ? "autoselect_one:irdma0;irdma1" : "autoselect:irdma0;irdma1"});
            for (const std::string unit : {"0", "1"}) {
                node.add_verbs_card({"irdma" + unit, "ice", "Ethernet", 100, "ens" + unit}, 2);
                if (lists_each) {
                    node.list({"psm3", "irdma" + unit});
                }
            }
        }};
        job.expect_quietly("psm3 on ens0+ens1");
        EXPECT_TEXT(job.rail_of(1), lists_each ? "irdma1 irdma1:1 " : "autoselect:irdma0;irdma1 irdma1:1 ");
    }
}

TEST(a_container_finds_its_netdev_behind_the_gids_of_other_containers)
{
    StagedNode node(1);
    node.add_netdev("net1", Medium::ethernet, 2);
    node.add_card({"mlx5_0", "mlx5_core", "Ethernet"});
    node.write("/sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/38", "net1");
    EXPECT_TEXT(survey::replay(node.snapshot(), {}).interfaces.back().label(), "net1 (mlx5_0:1)");
}

// 128 ranks with 1,024 peers each on 8 other nodes take exactly the card's 131,072 queue pairs.
TEST(a_job_that_would_outgrow_the_cards_queue_pairs_takes_ucx_or_says_so)
{
    bool has_ucx = true;
    StagedJob job = {[&](StagedNode& node) {
        node.add_verbs_card({.name = "mlx5_0", .netdev = "ib0"}, 2);
        node.list({"psm3", "mlx5_0", {}, true});
        if (has_ucx) {
            node.list(ucx_entry);
        }
    }};
    job.nodes = 9;
    job.expect_quietly("verbs;ofi_rxm on ib0");
    job.nodes = 10;
    job.expect_quietly("ucx on ib0");

    has_ucx = false;
    const planner::NetworkChoice choice = job.choose();
    EXPECT_TEXT(outcome(choice), "verbs;ofi_rxm on ib0");
    EXPECT_TEXT(
        diagnose::fallback_warning(choice),
        "with verbs;ofi_rxm, this job will fail if too many of its ranks talk to each other\n"
        "  ib0 (mlx5_0:1) on n1 has 131072 queue pairs, and 128 ranks with 1152 peers each may need 147456\n"
        "  try: a libfabric with the ucx provider, or fewer ranks with more threads each");
}

TEST(a_job_that_would_outgrow_the_cards_completion_queue_says_so)
{
    NicLimits limits = connectx6;
    limits.max_cqe = 1023;
    const StagedJob job = {[&](StagedNode& node) {
        node.add_verbs_card({.name = "mlx5_0", .netdev = "ib0", .limits = limits}, 2);
    }};
    EXPECT_CONTAINS(diagnose::fallback_warning(job.choose()),
                    "completion queues for 64 peers, and a rank may have 128");
}

TEST(a_standby_card_that_cannot_hold_the_first_cards_queues_runs_tcp)
{
    for (const bool is_small : {false, true}) {
        const StagedJob job = {[&](StagedNode& node) {
            node.add_management_roce(is_small ? without_shared_queues : connectx6);
            node.add_verbs_card({.name = "mlx5_0", .netdev = "ib0"}, 2);
        }};
        job.expect_quietly("verbs;ofi_rxm on ib0");
        EXPECT_TEXT(job.choose().rail(1).provider, is_small ? "tcp" : "verbs;ofi_rxm");
    }
}
