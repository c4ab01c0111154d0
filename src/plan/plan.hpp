// The plan: the proved network, from which any rank's rail and address can be computed.
#pragma once

#include "plan/placement.hpp"
#include "plan/rail.hpp"
#include "util/codec.hpp"
#include "util/ip_address.hpp"

namespace moor::plan {

// One node's use of one NIC.
struct Nic {
    std::string interface; // Interface::short_name
    std::string domain;
    IpAddress address;       // none if the provider's addresses are opaque
    std::uint32_t index = 0; // the kernel's interface index, which scopes link-local addresses
    std::string device = {}; // see Rail::device

    // For judging its traffic.
    std::string rdma_port = {}; // such as "mlx5_0:1", if the rail's provider bypasses the kernel
    std::uint32_t speed = 0;    // Mb/s; 0 if unknown, or if software stands in for the NIC

    bool gpu_direct = false; // see Rail::gpu_direct

    Rail rail(const std::string& provider, std::uint16_t port) const;

    void fields(auto& visit)
    {
        visit.all(interface, domain, address, index, device, rdma_port, speed, gpu_direct);
    }
};

// A job's rails. The first is the network that was proved before the ranks started.
struct Rails {
    // A rail after the first. The job uses it only after it has passed a probe too.
    struct Secondary {
        std::string provider;
        // An active rail is as good as the first and shares the load. Any other is a standby rail.
        bool is_active = false;

        // It is better than the first, but was dead at the start. The job moves to it once it works.
        bool is_preferred = false;

        void fields(auto& visit) { visit.all(provider, is_active, is_preferred); }
    };

    bool can_fail_over = false; // the job can survive the loss of a NIC
    std::uint8_t width = 1;     // how many NICs of the first rail each rank stripes over
    std::vector<Secondary> secondary = {};

    std::size_t count() const { return 1 + secondary.size(); }
    bool is_active(std::size_t rail) const { return rail == 0 || secondary[rail - 1].is_active; }
    bool is_preferred(std::size_t rail) const { return rail != 0 && secondary[rail - 1].is_preferred; }

    void fields(auto& visit) { visit.all(can_fail_over, width, secondary); }
};

// One node's entry in the plan.
struct NodePlan {
    std::string name;
    std::vector<Nic> nics;
    std::vector<std::uint8_t> nic_of_rank; // index into `nics`, by local rank; empty means round robin
    Ports ports;
    std::uint16_t probe_port = 0;
    std::vector<Nic> secondary_nics = {}; // one for each secondary rail; ranks use the same ports on it
    std::uint64_t host_id = 0;            // see os::host_id_of

    // The index into `nics` for a local rank. Throws an Error if the node has no NIC in the plan.
    std::size_t nic_of(int local) const;
    const Nic& nic(std::size_t rail, std::size_t number) const
    {
        return rail == 0 ? nics.at(number) : secondary_nics.at(rail - 1);
    }

    void check() const;
    void fields(auto& visit)
    {
        visit.all(name, nics, nic_of_rank, ports, probe_port, secondary_nics, host_id);
    }
};

// Builds the image, which is the serialized form that a Plan reads.
class PlanWriter {
public:
    PlanWriter(std::string provider, bool opaque, Placement placement, Rails rails);

    void add(const NodePlan& node); // call it in the order of NodeId
    Encoded finish() const;

private:
    std::string provider_;
    bool opaque_;
    Placement placement_;
    Rails rails_;
    std::vector<std::uint32_t> ends_;
    Encoded entries_;
};

// Reads an image in place, one node at a time. If the image is in memory that a node's ranks share, a rank's
// own memory does not grow with the job. Every call throws an Error if the image is damaged.
class Plan {
public:
    explicit Plan(std::span<const std::byte> image); // the image must outlive the Plan

    const std::string& provider(std::size_t rail = 0) const
    {
        return rail == 0 ? provider_ : rails_.secondary.at(rail - 1).provider;
    }

    const Placement& placement() const { return placement_; }
    const Rails& rails() const { return rails_; }
    std::size_t node_count() const { return node_count_; }
    NodePlan node(NodeId node) const;

    // Whether the provider picks the addresses, so that ranks must exchange them. If so, rail_of and
    // address_of return empty addresses.
    bool opaque() const { return opaque_; }

    // The rail on which a rank starts, and then all others that it may open.
    std::vector<Rail> rails_of(Rank rank) const;
    Rail rail_of(Rank rank) const;

    // The address of `rank` as `sender` must use it: a link-local address gets the sender's scope.
    FabricAddress address_of(Rank rank, Rank sender) const;

private:
    std::string provider_;
    bool opaque_ = false;
    Placement placement_;
    Rails rails_;
    std::uint32_t node_count_ = 0;
    std::span<const std::byte> ends_;
    std::span<const std::byte> entries_;
};

// A link-local IPv6 address is usable only with the index of a local interface. This puts `scope` into such
// an address from another node, and returns any other kind of address unchanged.
FabricAddress with_ipv6_scope(FabricAddress address, std::uint32_t scope);

} // namespace moor::plan
