#include "testsuite/unit/planner/machines.hpp"

#include "planner/make_record.hpp"
#include "util/strings.hpp"

namespace moor::plan {

Interface ethernet(const std::string& name, const std::string& addresses, std::uint32_t speed)
{
    Interface interface = {.name = name, .speed = speed, .mtu = 1500};
    for (const std::string& address : split(addresses, " ")) {
        interface.addresses.push_back(IpAddress::parse(address).value());
    }
    return interface;
}

Interface management(const std::string& name, const std::string& addresses, std::uint32_t speed)
{
    Interface interface = ethernet(name, addresses, speed);
    interface.management = true;
    return interface;
}

Interface rdma_nic(const std::string& name, const std::string& addresses, const std::string& device,
                   Rdma kind, const std::string& driver)
{
    Interface interface = ethernet(name, addresses, 100'000);
    interface.medium =
        kind == Rdma::infiniband || kind == Rdma::omnipath ? Medium::infiniband : Medium::ethernet;
    interface.device = Device{device, 1, kind, driver, ""};
    return interface;
}

std::vector<ProviderEntry> provider_entries_for(const Inventory& inventory)
{
    std::vector<ProviderEntry> entries = {{"shm", "shm", {}, true}};
    for (const Interface& interface : inventory.interfaces) {
        if (interface.state != LinkState::up) {
            continue;
        }
        for (const IpAddress& address : interface.addresses) {
            for (const char* provider : {"sockets", "udp;ofi_rxd", "tcp;ofi_rxm", "net;ofi_rxm", "net"}) {
                entries.push_back({provider, interface.name, address, true});
            }
        }
        if (!interface.device || !interface.device->inaccessible_file.empty()) {
            continue;
        }
        const Device& device = *interface.device;
        if (device.kind == Rdma::efa) {
            entries.push_back({"efa", device.name + "-rdm", {}, true});
        } else if (device.kind == Rdma::slingshot) {
            entries.push_back({"cxi", device.name, {}, true});
        } else {
            entries.push_back({"psm3", device.name, {}, true});
            entries.push_back({"verbs;ofi_rxd", device.name + "-dgram", {}, true});
            entries.push_back({"verbs;ofi_rxm", device.name,
                               interface.addresses.empty() ? IpAddress{} : interface.addresses[0], true});
        }
        if (device.kind == Rdma::omnipath) {
            entries.push_back({"opx", device.name, {}, true});
        }
    }
    return entries;
}

Cluster::Cluster(int nodes, const Maker& make)
{
    Interface loopback = ethernet("lo", "127.0.0.1/8 ::1/128", 0);
    loopback.medium = Medium::loopback;
    loopback.mtu = 65536;
    for (int k = 1; k <= nodes; ++k) {
        std::vector<Interface> interfaces = make(k);
        interfaces.insert(interfaces.begin(), loopback);
        for (std::size_t index = 0; index < interfaces.size(); ++index) {
            interfaces[index].index = 10 * k + index;
        }
        inventories.push_back({fmt::format("n{}", k), interfaces});
    }
}

Interface& Cluster::at(int k, const std::string& name)
{
    std::vector<Interface>& interfaces = inventories.at(k - 1).interfaces;
    return interfaces.at(std::ranges::find(interfaces, name, &Interface::short_name) - interfaces.begin());
}

Job Cluster::job() const
{
    Job result = {
        read_policy(sources), Placement::blocks(std::vector<int>(inventories.size(), ranks_per_node)), {}};
    for (const Inventory& inventory : inventories) {
        std::vector<ProviderEntry> entries = provider_entries_for(inventory);
        if (edit_entries) {
            edit_entries(result.nodes.size() + 1, entries);
        }
        NodeRecord record = planner::make_record(inventory, entries, result.policy, {});
        record.probe_port = 12000;
        record.ports = {{12001, static_cast<std::uint16_t>(12000 + ranks_per_node)}};
        result.nodes.push_back(decode<NodeRecord>(encode(record)));
    }
    return result;
}

planner::NetworkChoice Cluster::choose() const
{
    planner::NetworkChoice choice(job());
    while (choice.state() == planner::NetworkChoice::State::probing) {
        std::vector<Vote> votes;
        for (std::uint32_t index = 0; index < inventories.size(); ++index) {
            const int k = index + 1;
            Vote& vote = votes.emplace_back(Vote{NodeId{index}});
            vote.trial = trial_fault ? trial_fault(choice.provider(), k) : std::nullopt;
            for (const Path& path : probe_fault ? choice.paths_from(vote.node) : std::vector<Path>{}) {
                if (auto fault = probe_fault({choice.provider(), k, static_cast<int>(path.to) + 1,
                                              choice.nics(path.from).at(path.from_nic),
                                              choice.nics(path.to).at(path.to_nic)})) {
                    fault->path = path;
                    fault->waited =
                        std::chrono::duration_cast<std::chrono::milliseconds>(choice.probe_timeout());
                    vote.probes.push_back(*fault);
                }
            }
        }
        choice.count_votes(votes);
    }
    return choice;
}

std::string host_in(int network, int k)
{
    return fmt::format("10.{}.{}.{}/16", network, k / 256, k % 256);
}

Cluster lab(int nodes)
{
    return {nodes, [](int k) {
                std::vector<Interface> interfaces = {
                    ethernet("eno1", "", 0), ethernet("docker0", "172.17.0.1/16"),
                    management("eno2", host_in(1, k) + fmt::format(" fe80::1:{}/64", k)),
                    ethernet("ib0", host_in(2, k) + fmt::format(" fe80::2:{}/64", k))};
                interfaces[0].state = LinkState::down;
                interfaces[1].medium = Medium::private_bridge;
                return interfaces;
            }};
}

Cluster infiniband_cluster(int nodes)
{
    return {
        nodes, [](int k) {
            return std::vector{management("eno2", host_in(1, k)), rdma_nic("ib0", host_in(2, k), "mlx5_0")};
        }};
}

std::string outcome(const planner::NetworkChoice& choice)
{
    const planner::Candidate* chosen = choice.current();
    return chosen == nullptr ? "nothing" : chosen->provider + " on " + choice.network_of(*chosen).name;
}

} // namespace moor::plan
