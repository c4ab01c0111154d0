// Nodes that are staged as netlink, sysfs and fi_getinfo show them, and a job on such nodes that goes through
// the survey, the records and the ranking.
#pragma once

#include "diagnose/probe_failure.hpp"
#include "planner/nic_assignment.hpp"
#include "survey/snapshot.hpp"
#include "testsuite/unit/planner/machines.hpp"

namespace moor::staged {

using namespace moor::plan;

constexpr NicLimits connectx6 = {131'072, 32'768, 4'194'303, 8'388'608, 32'767};
constexpr NicLimits without_shared_queues = {131'072, 4'063, 1'048'574, 0, 0};

struct StagedCard {
    std::string name;
    std::string driver = "mlx5_core";
    std::string link_layer = "InfiniBand";
    int gigabits = 200;
    std::string netdev = {};
    NicLimits limits = connectx6;
};

// Node k has lo, and eno1 with the default route.
class StagedNode {
public:
    explicit StagedNode(int k, int management_speed = 1000) : k_(k), snapshot_{fmt::format("n{}", k)}
    {
        add_netdev("lo", Medium::loopback, 0).addresses = {*IpAddress::parse("127.0.0.1/8")};
        add_netdev("eno1", Medium::ethernet, 1).management = true;
        write("/sys/class/net/eno1/speed", std::to_string(management_speed));
    }

    // Network 0 gives it no address. TCP is offered on any other.
    Interface& add_netdev(const std::string& name, Medium medium, int network,
                          LinkState state = LinkState::up)
    {
        Interface netdev = ethernet(name, network == 0 ? "" : host_in(network, k_), 0);
        netdev.index = snapshot_.netdevs.size() + 1;
        netdev.medium = medium;
        netdev.state = state;
        netdev.mtu = medium != Medium::infiniband ? 1500 : state == LinkState::down ? 4092 : 2044;
        for (const IpAddress& address : netdev.addresses) {
            for (const char* provider : {"tcp;ofi_rxm", "udp;ofi_rxd", "tcp", "sockets"}) {
                list({provider, name, address, true});
            }
        }
        return snapshot_.netdevs.emplace_back(netdev);
    }

    void add_card(const StagedCard& card)
    {
        const std::string folder = "/sys/class/infiniband/" + card.name;
        write(folder + "/device/driver", card.driver);
        write(folder + "/node_type", "1: CA");
        write(folder + "/ports/1/link_layer", card.link_layer);
        write(folder + "/ports/1/state", "4: ACTIVE");
        write(folder + "/ports/1/rate", fmt::format("{} Gb/sec (4X HDR)", card.gigabits));
        if (!card.netdev.empty()) {
            write(folder + "/device/net/" + card.netdev + "/dev_port", "0");
        }
        if (card.link_layer == "Ethernet") {
            write(folder + "/ports/1/gid_attrs/ndevs/0", card.netdev);
        }
        write("/sys/class/infiniband_verbs/uverbs-" + card.name + "/ibdev", card.name);
        write("/dev/infiniband/uverbs-" + card.name, "rw");
        write("/dev/infiniband/rdma_cm", "rw");
    }

    // verbs lists each domain for the netdev's address, if `network` gives one, and for the port's GID.
    void list_verbs(const StagedCard& card, int network)
    {
        for (const char* suffix : {"", "-xrc"}) {
            if (network != 0) {
                list({"verbs;ofi_rxm", card.name + suffix, *IpAddress::parse(host_in(network, k_)), true,
                      card.name, "", card.limits});
            }
            list({"verbs;ofi_rxm", card.name + suffix, {}, true, card.name, "", card.limits});
        }
        list({"verbs;ofi_rxd", card.name + "-dgram", {}, true, card.name});
    }

    // Its netdev is down unless `network` gives it an address.
    void add_verbs_card(const StagedCard& card, int network)
    {
        if (!card.netdev.empty()) {
            add_netdev(card.netdev, card.link_layer == "Ethernet" ? Medium::ethernet : Medium::infiniband,
                       network, network == 0 ? LinkState::down : LinkState::up);
            write("/sys/class/net/" + card.netdev + "/speed", std::to_string(1000 * card.gigabits));
        }
        add_card(card);
        list_verbs(card, network);
    }

    void add_management_roce(const NicLimits& limits = connectx6)
    {
        const StagedCard card = {"bnxt_re0", "bnxt_en", "Ethernet", 10, "eno1", limits};
        add_card(card);
        list_verbs(card, 1);
    }

    void write(const std::string& path, const std::string& text)
    {
        snapshot_.files.push_back(path + " = " + text);
    }
    void remove(const std::string& prefix)
    {
        std::erase_if(snapshot_.files, [&](const std::string& line) { return line.starts_with(prefix); });
    }
    void list(const ProviderEntry& entry) { snapshot_.entries.push_back(entry); }
    const survey::NodeSnapshot& snapshot() const { return snapshot_; }

private:
    int k_;
    survey::NodeSnapshot snapshot_;
};

struct StagedJob {
    std::function<void(StagedNode&)> stage;
    int nodes = 2;
    int ranks_per_node = 128;
    int management_speed = 1000;
    Strings environment = {};
    Strings broken = {};           // the providers whose probes time out
    bool separate_fabrics = false; // so do all probes between NICs at different positions
    bool strict_rp_filter = false;

    planner::NetworkChoice choose() const
    {
        Job job = {read_policy({{}, {}, {}, environment, {}}),
                   Placement::blocks(std::vector<int>(nodes, ranks_per_node)),
                   {}};
        for (int k = 1; k <= nodes; ++k) {
            StagedNode node(k, management_speed);
            stage(node);
            job.nodes.push_back(decode<NodeRecord>(encode(survey::replay(node.snapshot(), job.policy))));
            for (Interface& interface : job.nodes.back().interfaces) {
                interface.strict_rp_filter = strict_rp_filter;
            }
            job.nodes.back().ports = {{12001, static_cast<std::uint16_t>(12000 + ranks_per_node)}};
        }
        planner::NetworkChoice choice(job);
        while (choice.state() == planner::NetworkChoice::State::probing) {
            Vote vote = {NodeId{0}};
            for (const Path& path : choice.paths_from(NodeId{0})) {
                if (std::ranges::count(broken, choice.provider()) > 0 ||
                    (separate_fabrics && path.from_nic != path.to_nic)) {
                    vote.probes.push_back({path, Symptom::timed_out});
                    vote.probes.back().waited =
                        std::chrono::duration_cast<std::chrono::milliseconds>(choice.probe_timeout());
                }
            }
            choice.count_votes({vote});
        }
        return choice;
    }

    void expect_quietly(const std::string& expected) const
    {
        const planner::NetworkChoice choice = choose();
        EXPECT_TEXT(outcome(choice), expected);
        EXPECT_TEXT(diagnose::fallback_warning(choice), "");
    }

    // "DOMAIN DEVICE ADDRESS", as the plan gives it to the rank.
    std::string rail_of(Rank rank) const
    {
        const Encoded image = choose().plan();
        const Rail rail = Plan(image).rail_of(rank);
        return fmt::format("{} {} {}", rail.domain, rail.device, IpAddress::from_socket(rail.address).host());
    }
};

} // namespace moor::staged
