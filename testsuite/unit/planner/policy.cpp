// Selectors, and the precedence of the settings that they come from.
#include "testsuite/unit/planner/machines.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <random>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;

namespace {

Policy policy_of(const Strings& environment, const Strings& site = {})
{
    return read_policy({{}, {}, {}, environment, site});
}

bool selects(const char* selector, Interface interface)
{
    return match_policy(interface, parse_interfaces(selector), {}).verdict == Verdict::allowed;
}

std::string notes_in(const Policy& policy)
{
    std::string text;
    for (const SettingNote& note : policy.notes) {
        text += fmt::format("{} {}: {}\n", note.honoured ? "honoured" : "ignored", note.setting, note.remark);
    }
    return text;
}

} // namespace

TEST(an_interface_is_selected_by_either_name_a_glob_an_address_or_a_subnet)
{
    const Interface ib0 = rdma_nic("ib0", "10.2.0.7/24 fd00::7/64 fe80::7/64", "mlx5_0");
    for (const char* selector :
         {"ib0", "IB0", "mlx5_0", "mlx5_0:1", "mlx5_*", "ib[0-3]", "10.2.0.7", "10.0.0.0/8", "fd00::/16",
          "fe80::/10", "eth0,ib0", " eth0 , ib0\r", "'ib0'", "^eth0,lo", "ib*,^ib1", "^10.2.0.0/24"}) {
        ck_assert_msg(selects(selector, ib0), "%s", selector);
    }
    for (const char* selector : {"ib", "ib00", "mlx5_0:2", "mlx5_1", "10.2.0.8", "10.2.1.0/24", "fd01::/16",
                                 "^ib0", "^eth0,ib0", "ib*,^mlx5_0", "^10.2.0.0/24,fd00::/16"}) {
        ck_assert_msg(!selects(selector, ib0), "%s", selector);
    }
}

TEST(a_subnet_picks_among_an_interfaces_addresses)
{
    Interface interface = ethernet("eth0", "10.1.0.1/24 10.2.0.1/24 10.3.0.1/24");
    match_policy(interface, parse_interfaces("10.3.0.0/16,10.2.0.0/16"), parse_interfaces("10.3.0.0/24"));
    EXPECT(interface.addresses == std::vector{*IpAddress::parse("10.2.0.1/24")});
}

TEST(a_subnet_holds_exactly_the_addresses_that_share_its_prefix)
{
    std::mt19937 random(1);
    const auto dotted = [](std::uint32_t bits) {
        return fmt::format("{}.{}.{}.{}", bits >> 24, bits >> 16 & 255, bits >> 8 & 255, bits & 255);
    };
    for (int trial = 0; trial < 3000; ++trial) {
        const std::uint32_t base = random();
        const std::uint32_t host = base ^ 1U << random() % 32;
        const int prefix = random() % 33;
        const bool inside = std::uint64_t{base ^ host} >> (32 - prefix) == 0;
        EXPECT(selects(fmt::format("{}/{}", dotted(base), prefix).c_str(), ethernet("eth0", dotted(host))) ==
               inside);
    }
}

TEST(a_malformed_selector_is_refused_with_the_right_spelling)
{
    const auto error_with = [](const std::string& setting) {
        return join(policy_of({setting}).errors, "\n");
    };
    EXPECT_CONTAINS(error_with("FI_PROVIDER=verbs:ofi_rxd"), "cannot use FI_PROVIDER=verbs:ofi_rxd");
    EXPECT_CONTAINS(error_with("FI_PROVIDER=verbs:ofi_rxd"), "try: 'verbs;ofi_rxd'");
    EXPECT_CONTAINS(error_with("MOOR_PROVIDER=rxm:tcp"), "try: 'tcp;ofi_rxm'");
    EXPECT_CONTAINS(error_with("MOOR_PROVIDER=verbs:tcp"), "try: 'verbs,tcp'");
    EXPECT_CONTAINS(error_with("MOOR_IFACE=ib0;ib1"), "try: ib0,ib1");
    EXPECT_CONTAINS(error_with("MOOR_IFACE=!docker0"), "try: ^docker0");
    EXPECT(policy_of({"MOOR_IFACE=25g0.100"}).errors.empty());
    EXPECT_CONTAINS(error_with("MOOR_IFACE=10.2.0/24"), "10.2.0/24 is not a subnet");
    EXPECT_CONTAINS(error_with("MOOR_IFACE=10.2.0.0/33"), "is not a subnet");
    EXPECT_CONTAINS(error_with("MOOR_IFACE=,^"), "it names nothing");
    EXPECT_CONTAINS(error_with("MOOR_IFACE=" + std::string(1'000'000, 'x')), "longer than 100 characters");
    for (const char* range : {"13000-12000", "0-10", "1-65536", "a-b", "12000-"}) {
        EXPECT_CONTAINS(error_with(std::string("MOOR_PORTS=") + range), "not a range of ports");
    }
    EXPECT_CONTAINS(join(policy_of({}, {"bind=maybe"}).errors, ""),
                    "bind=maybe in plugstack.conf: it is neither yes nor no");
}

TEST(an_option_beats_a_setting_which_beats_another_mpis_which_beats_the_site)
{
    PolicySources sources = {"a",
                             "a",
                             {},
                             {"HYDRA_IFACE=c", "FI_PROVIDER=c", "MOOR_IFACE=b", "MOOR_PROVIDER=b"},
                             {"iface=d", "provider=d"}};
    const auto winners = [&] {
        const Policy policy = read_policy(sources);
        return policy.interfaces.wanted[0] + policy.providers.wanted[0];
    };
    EXPECT_TEXT(winners(), "aa");
    EXPECT_CONTAINS(notes_in(read_policy(sources)), "ignored HYDRA_IFACE=c: --moor-iface comes first");
    sources.iface.reset();
    sources.provider.reset();
    EXPECT_TEXT(winners(), "bb");
    sources.environment.resize(2);
    EXPECT_TEXT(winners(), "cc");
    sources.environment = {"MOOR_IFACE=", "HYDRA_IFACE= "};
    EXPECT_TEXT(winners(), "dd");
}

TEST(every_other_mpis_way_to_name_an_interface_is_honoured)
{
    for (const char* setting :
         {"HYDRA_IFACE=eno2", "I_MPI_HYDRA_IFACE=eno2", "FI_TCP_IFACE=eno2", "FI_TCP_IFACE=en",
          "FI_VERBS_IFACE=eno2", "FI_SOCKETS_IFACE=eno2", "UCX_NET_DEVICES=eno2",
          "OMPI_MCA_btl_tcp_if_include=10.1.0.0/16", "OMPI_MCA_btl_tcp_if_exclude=lo,ib0"}) {
        Cluster cluster = lab();
        cluster.sources.environment = {setting};
        cluster.sources.site = {"iface=ib0"};
        EXPECT_TEXT(outcome(cluster.choose()), "net on eno2");
        EXPECT_CONTAINS(explain_text(cluster.choose()), std::string("honoured  ") + setting);
    }
}

TEST(every_other_mpis_way_to_name_a_provider_is_honoured)
{
    for (const auto& [setting, provider] : {std::pair("FI_PROVIDER=tcp", "tcp;ofi_rxm"),
                                            {"FI_PROVIDER=efa,udp", "udp;ofi_rxd"},
                                            {"FI_PROVIDER=verbs;ofi_rxd", "verbs;ofi_rxd"},
                                            {"FI_PROVIDER=^verbs,net,sockets", "tcp;ofi_rxm"},
                                            {"I_MPI_OFI_PROVIDER=PSM3", "psm3"},
                                            {"I_MPI_OFI_PROVIDER=mlx", "verbs;ofi_rxm"},
                                            {"I_MPI_FABRICS=shm:ofa", "verbs;ofi_rxm"},
                                            {"I_MPI_FABRICS=shm:dapl", "verbs;ofi_rxm"},
                                            {"I_MPI_FABRICS=shm:tcp", "net"},
                                            {"I_MPI_FABRICS=tcp", "net"},
                                            {"I_MPI_FABRICS=shm:ofi", "sockets"}}) {
        Cluster cluster = infiniband_cluster();
        cluster.sources.environment = {setting};
        cluster.sources.site = {"provider=sockets"};
        EXPECT_TEXT(cluster.choose().provider(), provider);
        EXPECT_CONTAINS(notes_in(cluster.job().policy), std::string("honoured ") + setting);
    }
}

TEST(every_other_mpis_port_range_and_debug_switch_is_honoured)
{
    for (const std::string name : {"MPIEXEC_PORT_RANGE", "MPICH_PORT_RANGE", "I_MPI_PORT_RANGE"}) {
        EXPECT(policy_of({name + "=20000:20100"}, {"ports=1-2"}).ports == PortRange{20000, 20100});
        EXPECT(policy_of({name + "=20000:20100", "MOOR_PORTS=5-6"}).ports == PortRange{5, 6});
        EXPECT(policy_of({name + "=0:0"}, {"ports=1-2"}).ports == PortRange{1, 2});
    }
    for (const char* setting : {"MPIR_CVAR_DEBUG_SUMMARY=1", "MPIR_CVAR_DEBUG_SUMMARY=true", "I_MPI_DEBUG=5",
                                "I_MPI_DEBUG=+3,pid"}) {
        EXPECT(policy_of({setting}).explain == Explain::text);
        EXPECT(policy_of({setting, "MOOR_EXPLAIN=off"}).explain == Explain::off);
    }
    EXPECT(policy_of({"I_MPI_DEBUG=0"}).explain == Explain::off);
    EXPECT(policy_of({"I_MPI_DEBUG=much"}).errors.empty());
    EXPECT(read_policy({{}, {}, "", {}, {}}).explain == Explain::text);
    EXPECT(read_policy({{}, {}, "JSON", {}, {}}).explain == Explain::json);
}

TEST(a_setting_whose_intent_does_not_apply_is_listed_as_ignored)
{
    const Policy policy = policy_of({"FI_PROVIDER=tcp", "FI_VERBS_IFACE=ib0", "UCX_NET_DEVICES=all",
                                     "FI_TCP_IFACE=eno2", "I_MPI_PIN=1", "PATH=/bin"});
    EXPECT(policy.interfaces.wanted == Strings{"eno2"});
    EXPECT_CONTAINS(notes_in(policy),
                    "ignored FI_VERBS_IFACE=ib0: it is for a provider that FI_PROVIDER=tcp rules out");
    EXPECT_CONTAINS(notes_in(policy), "ignored UCX_NET_DEVICES=all");
    EXPECT_CONTAINS(notes_in(policy), "ignored I_MPI_PIN");
    EXPECT_LACKS(notes_in(policy), "PATH");
    EXPECT(policy.warnings.empty() && policy.errors.empty());
}

TEST(a_misspelt_name_gets_a_suggestion)
{
    for (const auto& [typed, meant] : {std::pair("MOOR_IFAEC", "MOOR_IFACE"),
                                       {"MOOR_INTERFACE", "MOOR_IFACE"},
                                       {"moor_iface", "MOOR_IFACE"},
                                       {"MOOR_PROVIDERS", "MOOR_PROVIDER"},
                                       {"MOOR_PORT", "MOOR_PORTS"}}) {
        EXPECT(policy_of({std::string(typed) + "=x"}).warnings ==
               Strings{fmt::format("ignoring {}: did you mean {}?", typed, meant)});
    }
    EXPECT(policy_of({}, {"ifcae=ib0", "colour=red"}).warnings ==
           Strings{"ignoring ifcae=ib0 in plugstack.conf: did you mean iface=?",
                   "ignoring colour=red in plugstack.conf: no such setting"});
    EXPECT(policy_of({"MOOR_HOME=/opt", "MOOR_ROOT=/opt", "MOOR_DIR=/opt", "MOOR_RANK=1",
                      "MOOR_RANK_IFACE=ib0", "MOOR_STEP_HUB=x", "MOOR_UNEXPECTED_LIMIT=8"})
               .warnings.empty());
}

TEST(plugstack_arguments_mean_the_same_however_they_are_spaced_quoted_or_capitalised)
{
    const Policy clean = policy_of({}, {"iface=ib0,ib1", "ports=100-200", "bind=yes"});
    for (const Strings& typed : {Strings{"IFACE=ib0,", "ib1", "Ports", "=", "100-200", "bind=YES\r"},
                                 Strings{"iface=\"ib0,ib1\"", "ports='100:200'", "bind=", "on", "\r"}}) {
        const Policy policy = policy_of({}, typed);
        EXPECT(policy.interfaces.wanted == clean.interfaces.wanted && policy.ports == clean.ports &&
               policy.bind);
        EXPECT(policy.errors.empty() && policy.warnings.empty());
    }
}

TEST(any_text_at_all_is_either_understood_or_refused)
{
    const Strings pieces = {"ib0", "^", ",", ";", ":",   "/",   "*", "[",    "10.2.0.0",
                            "24",  "=", " ", "'", "rxm", "tcp", "-", "\xff", "{}"};
    const Strings names = {"MOOR_IFACE=",  "FI_PROVIDER=", "FI_TCP_IFACE=", "I_MPI_FABRICS=",
                           "I_MPI_DEBUG=", "MOOR_PORTS=",  "MOOR_"};
    std::mt19937 random(2);
    for (int trial = 0; trial < 1500; ++trial) {
        std::string text;
        for (int length = random() % 5; length > 0; --length) {
            text += pieces[random() % pieces.size()];
        }
        Cluster cluster = lab();
        cluster.sources.environment = {names[random() % names.size()] + text};
        cluster.sources.site = {trial % 3 == 0 ? "deny=" + text : trial % 3 == 1 ? text : ""};
        const NetworkChoice choice = cluster.choose();
        EXPECT(choice.current() != nullptr || !failure_message(choice).empty());
        EXPECT(choice.job().policy.errors.empty() || choice.current() == nullptr);
    }
}

TEST(node_names_fold_as_slurm_writes_them)
{
    EXPECT_TEXT(fold_names(Strings{"n3", "login", "n1", "n7", "n2", "n10", "n2"}), "login,n[1-3,7,10]");
    EXPECT_TEXT(fold_names(Strings{"c08", "c09", "c10", "c100"}), "c100,c[08-10]");
    EXPECT_TEXT(fold_names(Strings{"w.1.test", "w.2.test", "7", "n0", "n1"}), "7,n[0-1],w.1.test,w.2.test");
}
