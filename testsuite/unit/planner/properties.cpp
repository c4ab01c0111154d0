// What must hold on any cluster, for any encoding, and for any report.
#include "diagnose/rejected_rows.hpp"
#include "testsuite/unit/planner/machines.hpp"
#include "util/error.hpp"

#include <random>
#include <set>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;

namespace {

// Up to four networks with subnets 10.1 to 10.4, each node with faults and oddities of its own.
Cluster random_cluster(std::mt19937& random)
{
    const auto one_in = [&](unsigned odds) { return random() % odds == 0; };
    const int networks = 1 + random() % 4;
    const unsigned traits = random();
    Cluster cluster(2 + random() % 4, [&](int k) {
        std::vector<Interface> interfaces;
        for (int network = 1; network <= networks; ++network) {
            const unsigned kind = traits >> 4 * network;
            const std::string name = fmt::format("{}{}", one_in(8) ? "odd" : "net", network);
            const std::string address = one_in(16) ? "" : host_in(network, one_in(16) ? 1 : k);
            Interface interface = kind % 4 == 0 ? rdma_nic(name, address, "mlx5_" + std::to_string(network))
                                                : ethernet(name, address, (kind & 4) != 0 ? 1000 : 25'000);
            interface.management = network == 1;
            interface.state = one_in(16) ? LinkState::unplugged : LinkState::up;
            if (!one_in(16)) {
                interfaces.push_back(interface);
            }
        }
        std::ranges::shuffle(interfaces, random);
        return interfaces;
    });
    if (one_in(2)) {
        cluster.sources.iface = fmt::format("{}10.{}.0.0/16,10.{}.0.0/16", one_in(2) ? "^" : "",
                                            1 + random() % 4, 1 + random() % 4);
    }
    cluster.sources.site = {one_in(4) ? "deny=10.2.0.0/16" : "", one_in(4) ? "iface=net3" : ""};

    // No routes join the subnets, and one of them may be dead.
    const IpAddress dead = *IpAddress::parse(host_in(1 + random() % 6, 0));
    cluster.probe_fault = [=](const Cluster::Hop& hop) {
        const bool passes =
            hop.source.address.contains(hop.target.address) && !dead.contains(hop.source.address);
        return passes ? std::nullopt : std::optional(timeout_probe());
    };
    return cluster;
}

// Worked out from the inventories alone: whether every node has a unique, working, permitted address there.
bool subnet_would_do(const Cluster& cluster, int network)
{
    const Policy policy = read_policy(cluster.sources);
    const IpAddress subnet = *IpAddress::parse(host_in(network, 0));
    std::set<IpAddress> addresses;
    for (const Inventory& inventory : cluster.inventories) {
        for (Interface interface : inventory.interfaces) {
            if (interface.state == LinkState::up && !interface.addresses.empty() &&
                subnet.contains(interface.addresses[0]) &&
                match_policy(interface, policy.interfaces, policy.deny).verdict == Verdict::allowed) {
                addresses.insert(interface.addresses[0]);
            }
        }
    }
    const Nic nic = {"", "", subnet};
    return addresses.size() == cluster.inventories.size() && !cluster.probe_fault({"net", 1, 2, nic, nic});
}

struct Sample {
    std::int64_t signed_number = 0;
    std::uint64_t unsigned_number = 0;
    std::vector<std::string> words;
    std::optional<std::variant<std::int8_t, Encoded, Medium>> other;

    friend bool operator==(const Sample&, const Sample&) = default;
    void fields(auto& visit) { visit.all(signed_number, unsigned_number, words, other); }
};

Job job_with_every_feature()
{
    Cluster cluster = infiniband_cluster(3);
    cluster.sources.explain = "json";
    cluster.sources.environment = {"I_MPI_\"\\\n=1", "MOOR_PORTS=12000-12999"};
    cluster.at(1, "ib0").nearby_cpus = {*CpuSet::parse("0-3"), *CpuSet::parse("0-7")};
    cluster.probe_fault = [](const Cluster::Hop& hop) {
        return hop.to == 2 && hop.source.interface == "ib0" ? std::optional(timeout_probe()) : std::nullopt;
    };
    NetworkChoice choice = cluster.choose();
    choice.add_phase("probe", std::chrono::microseconds(1500));
    return choice.job();
}

} // namespace

TEST(a_job_runs_exactly_when_some_permitted_subnet_works_and_then_only_on_that)
{
    std::mt19937 random(5);
    int proved = 0;
    const int trials = 1200;
    for (int trial = 0; trial < trials; ++trial) {
        const Cluster cluster = random_cluster(random);
        const NetworkChoice choice = cluster.choose();
        const bool possible = std::ranges::any_of(
            std::array{1, 2, 3, 4}, [&](int network) { return subnet_would_do(cluster, network); });
        if (possible != (choice.state() == NetworkChoice::State::proved)) {
            ck_abort_msg("trial %d: %s", trial, explain_text(choice).c_str());
        }
        if (!possible) {
            EXPECT(failure_message(choice).find("\n  try: ") != std::string::npos);
            continue;
        }
        ++proved;
        for (std::uint32_t node = 0; node < cluster.inventories.size(); ++node) {
            for (const Nic& nic : choice.nics(NodeId{node})) {
                EXPECT(subnet_would_do(cluster, std::to_integer<int>(nic.address.bytes[1])));
            }
        }
        EXPECT(explain_text(choice).find(": \n") == std::string::npos); // every row has a reason
    }
    EXPECT(proved > trials / 4 && proved < trials * 3 / 4);
}

TEST(the_explanation_names_each_unused_interface_and_has_no_more_rows_than_there_are_interfaces)
{
    std::mt19937 random(9);
    for (int trial = 0; trial < 300; ++trial) {
        const Cluster cluster = random_cluster(random);
        const NetworkChoice choice = cluster.choose();
        const std::string text = explain_text(choice);
        const bool is_abridged = text.find("/...") != std::string::npos; // a network has many names
        std::size_t interfaces = 0;
        for (const Inventory& inventory : cluster.inventories) {
            interfaces += inventory.interfaces.size() - 1; // all nodes' lo share one row
            for (const Interface& interface : inventory.interfaces) {
                EXPECT(is_abridged || text.find(interface.name) != std::string::npos);
            }
        }
        EXPECT(rejected_rows(choice).size() <= interfaces + 1);
    }
}

TEST(a_report_fed_back_gives_the_same_report)
{
    std::mt19937 random(6);
    for (int trial = 0; trial < 60; ++trial) {
        const NetworkChoice choice =
            trial == 0 ? NetworkChoice(job_with_every_feature()) : random_cluster(random).choose();
        const std::string report = explain_json(choice);
        const NetworkChoice again(read_report(report));
        EXPECT(encode(again.job()) == encode(choice.job()));
        EXPECT(explain_json(again) == report);
    }
}

TEST(a_damaged_report_is_refused_with_the_place)
{
    const std::string report = explain_json(NetworkChoice(job_with_every_feature()));
    const auto error_with = [&](const std::string& good, const std::string& bad) {
        std::string text = report;
        text.replace(text.find(good), good.size(), bad);
        return unit::error_of([&] { NetworkChoice(read_report(text)); });
    };
    EXPECT_CONTAINS(error_with("\"version\":1", "\"version\":2"), "it has version 2");
    EXPECT_CONTAINS(error_with("\"mtu\":1500", "\"mtu\":-1"),
                    "job.nodes[0].interfaces[1].mtu is not a whole number");
    EXPECT_CONTAINS(error_with("10.2.0.2/16", "10.2.0.2/99"), "job.nodes[1].interfaces[2].addresses[0]");
    EXPECT_CONTAINS(error_with("\"interface\":2", "\"interface\":9"), "an interface that it lacks");
    EXPECT_CONTAINS(error_with("\"nodes\":3", "\"nodes\":4"), "records of 3 nodes for ranks on 4");
    EXPECT_CONTAINS(error_with("\"to\":1", "\"to\":7"), "not part of the network");
    EXPECT_CONTAINS(error_with("\"job\":", "\"job\"="), "it is not JSON");
    EXPECT_CONTAINS(unit::error_of([] { read_report(std::string(100'000, '[')); }), "nested");
}

TEST(the_explanation_folds_alike_nodes_and_has_no_row_for_a_provider_that_ranks_lower)
{
    Cluster cluster = infiniband_cluster(512);
    cluster.sources.environment = {"FI_PROVIDER=verbs;ofi_rxm,net", "I_MPI_PIN=on"};
    cluster.at(512, "ib0").device->name = "mlx4_0";
    Job job = cluster.job();
    for (NodeRecord& node : job.nodes) {
        node.tasks = {{*CpuSet::parse("0-1"), "ib0", {}}, {*CpuSet::parse("2-3"), "ib0", {}}};
    }
    NetworkChoice choice(job);
    choice.count_votes({});
    choice.add_phase("probe", std::chrono::microseconds(1500));
    EXPECT_TEXT(explain_text(choice),
                "1024 ranks on 512 nodes: provider verbs;ofi_rxm on ib0, proved\n"
                "  nodes     interface  device    address                  ranks      CPUs\n"
                "  n[1-511]  ib0        mlx5_0:1  10.2.0.1 ... 10.2.1.255  0-1021     0-3\n"
                "  n512      ib0        mlx4_0:1  10.2.2.0                 1022-1023  0-3\n"
                "  standby   net on eno2: another provider was preferred\n"
                "  rejected  lo: loopback does not leave the node\n"
                "  honoured  FI_PROVIDER=verbs;ofi_rxm,net\n"
                "  ignored   I_MPI_PIN: another MPI's setting, with no meaning here\n"
                "  start-up  probe 1.5 ms");
}

TEST(every_value_survives_encoding)
{
    std::mt19937_64 random(7);
    for (int trial = 0; trial < 2000; ++trial) {
        const std::uint64_t bits = trial < 64 ? 1ULL << trial : random() >> random() % 64;
        Sample sample = {static_cast<std::int64_t>(trial % 2 == 0 ? bits : ~bits), bits, {}, {}};
        for (int word = random() % 100; word > 0; --word) {
            sample.words.emplace_back(random() % 40, static_cast<char>(random() % 3));
        }
        if (trial % 4 != 0) {
            sample.other = Encoded(trial % 300, std::byte{7});
            sample.other = trial % 4 == 1   ? *sample.other
                           : trial % 4 == 2 ? decltype(sample.other)::value_type(std::int8_t(bits))
                                            : Medium::tunnel;
        }
        EXPECT(decode<Sample>(encode(sample)) == sample);
    }
}

TEST(an_encoding_that_is_short_long_out_of_range_or_of_another_release_is_refused)
{
    Encoded bytes = encode(job_with_every_feature());
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        EXPECT(!unit::error_of([&] { decode<Job>(std::span(bytes).first(size)); }).empty());
    }
    bytes.emplace_back();
    EXPECT_CONTAINS(unit::error_of([&] { decode<Job>(bytes); }), "1 bytes too many");
    bytes[0] = std::byte{encoding_version + 1};
    EXPECT_CONTAINS(unit::error_of([&] { decode<Job>(bytes); }), "the same release");
    EXPECT_CONTAINS(unit::error_of([] { decode<std::uint8_t>(encode(256U)); }), "out of range");
    EXPECT_CONTAINS(unit::error_of([] { decode<Medium>(encode(5U)); }), "out of range");
    EXPECT_CONTAINS(unit::error_of([] { decode<Strings>(encode(UINT64_MAX)); }), "out of range");
}

TEST(a_damaged_job_or_plan_is_refused_or_harmless)
{
    const NetworkChoice choice(job_with_every_feature());
    std::mt19937 random(8);
    int refused = 0;
    const int trials = 3000;
    for (int trial = 0; trial < trials; ++trial) {
        Encoded bytes = trial % 2 == 0 ? encode(choice.job()) : choice.plan();
        bytes[random() % bytes.size()] = static_cast<std::byte>(random() % 2 == 0 ? random() : random() % 8);
        try {
            if (trial % 2 == 0) {
                const NetworkChoice damaged(decode<Job>(bytes));
                explain_text(damaged);
                damaged.state() == NetworkChoice::State::failed ? failure_message(damaged)
                                                                : fallback_warning(damaged);
            } else {
                Plan(bytes).address_of(trial % 6, 0);
            }
        } catch (const Error&) {
            ++refused;
        }
    }
    EXPECT(refused > trials / 10 && refused < trials);
}
