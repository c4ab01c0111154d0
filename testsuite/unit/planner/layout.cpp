// Placements, the assignment of NICs to tasks, and the plan that ranks read.
#include "planner/nic_assignment.hpp"
#include "testsuite/unit/planner/machines.hpp"

#include <netinet/in.h>

#include <cstring>
#include <map>
#include <random>

using namespace moor;
using namespace moor::plan;
using namespace moor::planner;

namespace {

CpuSet cpu_range(int first, int count)
{
    return CpuSet::parse(fmt::format("{}-{}", first, first + count - 1)).value();
}

// Two sockets of 32 CPUs, with the first `on_first` NICs on socket 0.
std::vector<Interface> two_sockets(int nics, int on_first)
{
    std::vector<Interface> interfaces = {management("eno2", host_in(1, 1))};
    for (int nic = 0; nic < nics; ++nic) {
        interfaces.push_back(
            rdma_nic(fmt::format("ib{}", nic), host_in(2, nic + 1), fmt::format("mlx5_{}", nic)));
        interfaces.back().nearby_cpus = {cpu_range(nic < on_first ? 0 : 32, 32), cpu_range(0, 64)};
    }
    return interfaces;
}

std::vector<TaskBinding> assign_all(const std::vector<Interface>& interfaces,
                                    const std::vector<CpuSet>& allowed, bool narrow = false,
                                    int cpus_per_task = 1)
{
    std::vector<TaskBinding> tasks;
    tasks.reserve(allowed.size());
    for (const CpuSet& cpus : allowed) {
        tasks.push_back(assign_nic(preferred_interfaces(interfaces, {}, 2), tasks, cpus, allowed.size(),
                                   narrow, cpus_per_task));
    }
    return tasks;
}

std::vector<NodeId> layout_of(int ranks, const std::function<std::uint32_t(int)>& node_of)
{
    std::vector<NodeId> nodes(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        nodes[rank] = NodeId{node_of(rank)};
    }
    return nodes;
}

} // namespace

TEST(a_placement_agrees_with_the_plain_list_that_it_was_made_from)
{
    std::mt19937 random(3);
    for (int trial = 0; trial < 600; ++trial) {
        const std::uint32_t nodes = 1 + random() % 6;
        const std::uint32_t plane = 1 + random() % 4;
        const std::uint32_t disorder = random() % 3 * 15;
        const auto list = layout_of(1 + random() % 60, [&](int rank) {
            return (random() % 100 < disorder ? random() : rank / plane) % nodes;
        });
        const auto placement = decode<Placement>(encode(Placement::of(list)));

        std::vector<std::vector<Rank>> expected(placement.node_count());
        for (Rank rank = 0; rank < std::ssize(list); ++rank) {
            std::vector<Rank>& ranks = expected.at(index_of(list[rank]));
            EXPECT(placement.location_of(rank) == Location{list[rank], static_cast<int>(ranks.size())});
            ranks.push_back(rank);
        }
        EXPECT(placement.size() == std::ssize(list) && placement.ranks_by_node() == expected);
        EXPECT(placement.ranks_on(list[0]) == expected[index_of(list[0])]);
    }
}

TEST(regular_layouts_of_a_million_ranks_take_a_few_bytes)
{
    const int ranks = 1'279'990;
    for (const int plane : {1, 4, 128}) {
        const Placement placement =
            Placement::of(layout_of(ranks, [=](int rank) { return rank / plane % 10'000; }));
        ck_assert_uint_lt(encode(placement).size(), 48);
        EXPECT(placement.location_of(ranks - 1).node == NodeId((ranks - 1) / plane % 10'000));
    }
    EXPECT(Placement::blocks(std::vector{3, 0, 2, 2}).location_of(6) == Location{NodeId{3}, 1});
}

TEST(each_rank_gets_a_near_nic_and_the_nics_share_evenly)
{
    std::mt19937 random(4);
    for (const int nics : {2, 4, 8, 16, 32}) {
        std::vector<CpuSet> allowed(64);
        for (int cpu = 0; cpu < 64; ++cpu) {
            allowed[cpu].add(cpu);
        }
        std::ranges::shuffle(allowed, random); // tasks arrive in any order
        std::map<int, int> loads;
        for (const TaskBinding& task : assign_all(two_sockets(nics, nics / 2), allowed)) {
            const int nic = std::stoi(task.interface.substr(2));
            EXPECT((nic < nics / 2) == (task.cpus.list()[0] < 32));
            EXPECT(task.address == IpAddress::parse(host_in(2, nic + 1)));
            ++loads[nic];
        }
        EXPECT(std::ranges::all_of(loads, [&](const auto& load) { return load.second == 64 / nics; }));
    }
}

TEST(unbound_tasks_and_those_of_a_socket_with_no_nic_take_the_nics_in_turn)
{
    for (const auto& [on_first, cpus] :
         {std::pair(3, cpu_range(0, 64)), {4, cpu_range(40, 1)}, {2, CpuSet{}}}) {
        const std::vector<TaskBinding> tasks =
            assign_all(two_sockets(4, on_first), std::vector<CpuSet>(8, cpus));
        for (int task = 0; task < 8; ++task) {
            EXPECT_TEXT(tasks[task].interface, fmt::format("ib{}", task % 4));
        }
    }
}

TEST(binding_narrows_to_the_nics_socket_within_what_is_allowed)
{
    const auto tasks = assign_all(two_sockets(2, 1), std::vector<CpuSet>(4, cpu_range(16, 32)), true);
    EXPECT_TEXT(tasks[0].cpus.text(), "16-31");
    EXPECT_TEXT(tasks[1].cpus.text(), "32-47");
    EXPECT_TEXT(assign_all(two_sockets(1, 1), {cpu_range(40, 4)}, true)[0].cpus.text(), "40-43");
}

TEST(binding_never_oversubscribes_one_socket_with_tasks_or_their_threads)
{
    const CpuSet all = cpu_range(0, 64);
    EXPECT_TEXT(assign_all(two_sockets(1, 1), std::vector<CpuSet>(32, all), true)[0].cpus.text(), "0-31");
    EXPECT_TEXT(assign_all(two_sockets(1, 1), std::vector<CpuSet>(33, all), true)[0].cpus.text(), "0-63");
    EXPECT_TEXT(assign_all(two_sockets(2, 1), {all}, true, 64)[0].cpus.text(), "0-63");
}

TEST(the_preferred_interface_needs_no_libfabric_and_agrees_with_the_plan)
{
    for (Cluster cluster : {lab(), infiniband_cluster(), lab(1)}) {
        for (const Strings& environment :
             {Strings{}, {"MOOR_IFACE=eno2"}, {"MOOR_PROVIDER=udp"}, {"MOOR_SHM=off"}}) {
            cluster.sources.environment = environment;
            const NetworkChoice choice = cluster.choose();
            const Job& job = choice.job();
            const auto first = preferred_interfaces(job.nodes[0].interfaces, job.policy, job.nodes.size());
            EXPECT(first.size() == 1);
            EXPECT(!job.uses_network() || first[0]->name == choice.nics(NodeId{0})[0].interface);
        }
    }
    EXPECT_TEXT(
        preferred_interfaces(
            Cluster(1, [](int) { return std::vector<Interface>{}; }).inventories[0].interfaces, {}, 1)[0]
            ->name,
        "lo");
}

TEST(the_plan_keeps_the_nic_that_a_task_was_assigned)
{
    const std::vector<Interface> interfaces = two_sockets(2, 1);
    std::vector<TaskBinding> tasks =
        assign_all(interfaces, {cpu_range(40, 1), cpu_range(41, 1), cpu_range(0, 1)});
    tasks.emplace_back(); // one that has not started yet

    Cluster cluster(2, [](int k) {
        return std::vector{rdma_nic("ib0", host_in(2, k), "mlx5_0"),
                           rdma_nic("ib1", host_in(2, 100 + k), "mlx5_1")};
    });
    cluster.ranks_per_node = 4;
    NetworkChoice choice(cluster.job());
    choice.count_votes({{NodeId{1}, {}, {}, map_tasks_to_nics(interfaces, choice.nics(NodeId{1}), tasks)}});
    const Encoded image = choice.plan();
    std::string used;
    for (Rank rank = 0; rank < 8; ++rank) {
        used += Plan(image).rail_of(rank).interface + " ";
    }
    EXPECT_TEXT(used, "ib0 ib1 ib0 ib1 ib1 ib1 ib0 ib0 ");
}

TEST(every_ranks_address_follows_from_its_nodes_record)
{
    Cluster cluster = infiniband_cluster(300);
    Job job = cluster.job();
    job.placement = Placement::of(layout_of(900, [](int rank) { return rank % 300; }));
    for (NodeRecord& node : job.nodes) {
        node.ports.clear();
        for (const std::uint16_t port : {5000, 5001, 7000}) {
            append(node.ports, port);
        }
    }
    NetworkChoice choice(job);
    choice.count_votes({});
    const Encoded image = choice.plan();
    const Plan plan(image);
    for (Rank rank = 0; rank < 900; ++rank) {
        const std::uint16_t port = rank < 600 ? 5000 + rank / 300 : 7000;
        EXPECT(plan.address_of(rank, 0) == IpAddress::parse(host_in(2, rank % 300 + 1))->socket(port));
    }
    const Rail rail = plan.rail_of(899);
    EXPECT(rail.provider == "verbs;ofi_rxm" && rail.domain == "mlx5_0" && rail.interface == "ib0");
    EXPECT_TEXT(plan.node(NodeId{299}).name, "n300");
    EXPECT_CONTAINS(unit::error_of([&] { plan.rail_of(900); }), "no rank 900");
}

TEST(a_link_local_address_carries_the_senders_own_interface)
{
    const Encoded image =
        Cluster(2, [](int k) { return std::vector{ethernet("eth0", fmt::format("fe80::{}/64", k))}; })
            .choose()
            .plan();
    sockaddr_in6 address = {};
    std::memcpy(&address, Plan(image).address_of(3, 0).data(), sizeof address);
    EXPECT(address.sin6_scope_id == 11 && address.sin6_addr.s6_addr[15] == 2 &&
           ntohs(address.sin6_port) == 12002);
}

TEST(each_node_probes_two_others_and_the_probes_connect_them_all)
{
    for (const std::uint32_t nodes : {2, 3, 4, 5, 64}) {
        const NetworkChoice choice(lab(nodes).job());
        std::vector<std::size_t> probed(nodes);
        for (std::uint32_t node = 0; node < nodes; ++node) {
            const std::vector<Path> paths = choice.paths_from(NodeId{node});
            EXPECT(paths.size() == std::min(2U, nodes - 1) && paths[0].to == NodeId{(node + 1) % nodes});
            for (const Path& path : paths) {
                EXPECT(path.to != path.from);
                ++probed[index_of(path.to)];
            }
        }
        EXPECT(probed == std::vector<std::size_t>(nodes, std::min(2U, nodes - 1)));
    }
}
