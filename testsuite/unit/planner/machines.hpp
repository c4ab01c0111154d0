// Simulated nodes and networks for the planner's tests.
#pragma once

#include "diagnose/explain.hpp"
#include "diagnose/probe_failure.hpp"
#include "testsuite/unit/unit.hpp"

#include <fmt/core.h>

#include <functional>

#define EXPECT_TEXT(text, expected)                                                                          \
    ck_assert_msg(std::string(text).compare(expected) == 0, "'%s' is not '%s'", std::string(text).c_str(),   \
                  std::string(expected).c_str())

#define EXPECT_LACKS(text, part)                                                                             \
    ck_assert_msg(std::string(text).find(part) == std::string::npos, "'%s' has '%s'",                        \
                  std::string(text).c_str(), std::string(part).c_str())

namespace moor::plan {

using Strings = std::vector<std::string>;

// `addresses` are separated by spaces.
Interface ethernet(const std::string& name, const std::string& addresses, std::uint32_t speed = 10'000);
Interface management(const std::string& name, const std::string& addresses, std::uint32_t speed = 10'000);
Interface rdma_nic(const std::string& name, const std::string& addresses, const std::string& device,
                   Rdma kind = Rdma::infiniband, const std::string& driver = "mlx5_core");

// The provider list as Debian's libfabric 1.17 makes it: the kernel's providers on every address, psm3 on
// every RDMA device whether or not it can drive it, and each NIC's own provider.
std::vector<ProviderEntry> provider_entries_for(const Inventory& inventory);

struct Cluster {
    using Maker = std::function<std::vector<Interface>(int k)>;

    Cluster(int nodes, const Maker& make); // n1, n2 and so on, with k counting from 1

    Interface& at(int k, const std::string& name);
    Job job() const;
    planner::NetworkChoice choose() const; // every trial and probe passes, except for the faults set below

    std::vector<Inventory> inventories;
    PolicySources sources;
    int ranks_per_node = 2;
    std::function<void(int k, std::vector<ProviderEntry>&)> edit_entries;
    std::function<std::optional<FailedTrial>(const std::string& provider, int k)> trial_fault;

    struct Hop {
        std::string provider;
        int from; // k
        int to;
        Nic source;
        Nic target;
    };
    std::function<std::optional<FailedProbe>(const Hop&)> probe_fault;
};

// Each node has lo, a down eno1, docker0 at one address, eno2 to the launcher, and an Ethernet called ib0.
Cluster lab(int nodes = 2);

// Each node has eno2 to the launcher, and ib0 on mlx5_0.
Cluster infiniband_cluster(int nodes = 2);

std::string host_in(int network, int k); // 10.NETWORK.x.y/16

// "net on ib0", or "nothing".
std::string outcome(const planner::NetworkChoice& choice);

inline FailedProbe timeout_probe(NeighbourState neighbour = NeighbourState::answers)
{
    return {{}, Symptom::timed_out, neighbour};
}

} // namespace moor::plan
