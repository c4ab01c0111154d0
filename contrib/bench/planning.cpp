// planning [NODES [RANKS_PER_NODE [NICS]]]: times the hub's work for a large job, on made-up nodes.
//
// Build it with `make contrib/bench/planning`. Each node has InfiniBand NICs and a management port.
#include "planner/make_record.hpp"
#include "planner/network_choice.hpp"
#include "util/parse_values.hpp"

#include <fmt/core.h>

using namespace moor;
using namespace moor::plan;
using namespace moor::planner;

namespace {

constexpr int repeats = 7;

Encoded record_of(int node, int ranks, int nics)
{
    const auto address = [&](int network) {
        return IpAddress::parse(fmt::format("10.{}.{}.{}/16", network, node / 256 % 256, node % 256)).value();
    };
    Inventory inventory = {fmt::format("compute-{:05}", node), {}};
    inventory.interfaces.push_back(
        {"lo", 1, Medium::loopback, LinkState::up, 0, 65536, false, {*IpAddress::parse("127.0.0.1/8")}});
    inventory.interfaces.push_back(
        {"eno1", 2, Medium::ethernet, LinkState::up, 10'000, 1500, true, {address(1)}});

    std::vector<ProviderEntry> entries;
    for (int nic = 0; nic < nics; nic++) {
        const Device device = {fmt::format("mlx5_{}", nic), 1, Rdma::infiniband, "mlx5_core", ""};
        inventory.interfaces.push_back({fmt::format("ib{}", nic),
                                        3U + nic,
                                        Medium::infiniband,
                                        LinkState::up,
                                        200'000,
                                        2044,
                                        false,
                                        {address(2 + nic)},
                                        device});
        entries.push_back({"verbs;ofi_rxm", device.name, address(2 + nic), true});
        entries.push_back({"verbs;ofi_rxd", device.name + "-dgram", {}, true});
    }
    for (const Interface& interface : inventory.interfaces) {
        for (const char* provider : {"tcp", "tcp;ofi_rxm", "udp;ofi_rxd", "sockets"}) {
            entries.push_back({provider, interface.name, interface.addresses[0], true});
        }
    }
    NodeRecord record = make_record(inventory, entries, {}, {});
    record.probe_port = 12000;
    record.ports = {{12001, static_cast<std::uint16_t>(12000 + ranks)}};
    return encode(record);
}

// Does the hub's work, from decoding the records to encoding the plan. Returns the plan's size.
std::size_t plan_job(const std::vector<Encoded>& records, const std::vector<NodeId>& node_of_rank)
{
    Job job = {{}, Placement::of(node_of_rank), {}};
    job.nodes.reserve(records.size());
    for (const Encoded& record : records) {
        job.nodes.push_back(decode<NodeRecord>(record));
        job.nodes.back().host_id = UINT64_MAX - job.nodes.size();
    }
    NetworkChoice choice(std::move(job));
    for (std::uint32_t node = 0; node < records.size(); node++) {
        choice.paths_from(NodeId{node});
    }
    choice.count_votes({});
    return choice.plan().size();
}

} // namespace

int main(int count, char** words)
{
    int sizes[] = {10'000, 128, 1};
    const int most[] = {65'536, 1024, 64};
    for (int index = 1; index < count; index++) {
        const std::int64_t size = parse_integer(words[index]).value_or(0);
        if (index > 3 || size < 1 || size > most[index - 1]) {
            fmt::print(stderr, "usage: planning [NODES [RANKS_PER_NODE [NICS]]], up to 65536, 1024 and 64\n");
            return 2;
        }
        sizes[index - 1] = size;
    }
    const auto [nodes, ranks, nics] = sizes;

    std::vector<Encoded> records;
    std::vector<NodeId> node_of_rank;
    for (int node = 0; node < nodes; node++) {
        records.push_back(record_of(node, ranks, nics));
        node_of_rank.insert(node_of_rank.end(), ranks, NodeId(node));
    }
    std::vector<double> times;
    std::size_t plan_size = 0;
    for (int repeat = 0; repeat < repeats; repeat++) {
        const Instant start = Clock::now();
        plan_size = plan_job(records, node_of_rank);
        times.push_back(seconds(Clock::now() - start) * 1000);
    }
    std::ranges::sort(times);
    fmt::print(
        "{} nodes of {} ranks and {} NICs: {:.1f} ms (best {:.1f}); record {} bytes, plan {} bytes a node\n",
        nodes, ranks, nics, times[repeats / 2], times[0], records.back().size(), plan_size / nodes);
}
