// The plan: the proved network, from which any rank's rail and address can be computed.
#pragma once

#include "plan/placement.hpp"
#include "plan/rail.hpp"
#include "util/codec.hpp"
#include "util/ip_address.hpp"

namespace moor::plan {

// One node's use of one NIC.
struct Nic {
    std::string interface; // Interface::title
    std::string domain;
    IpAddress address;       // none if the provider's addresses are opaque
    std::uint32_t index = 0; // the kernel's, for the scope of link-local addresses

    Rail rail(const std::string& provider, std::uint16_t port) const;

    void fields(auto& visit) { visit.all(interface, domain, address, index); }
};

// A job's rails. The first is the network that was proved before the ranks started.
struct Rails {
    // It is used only once it has been proved too.
    struct Secondary {
        std::string provider;
        bool is_active = false; // it is as good as the first rail and shares the load; if not, it stands by

        void fields(auto& visit) { visit.all(provider, is_active); }
    };

    bool can_fail_over = false; // the job can outlive a NIC
    std::uint8_t width = 1;     // how many lanes of the first rail each rank uses at once
    std::vector<Secondary> secondary = {};

    std::size_t count() const { return 1 + secondary.size(); }
    bool is_active(std::size_t rail) const { return rail == 0 || secondary[rail - 1].is_active; }

    void fields(auto& visit) { visit.all(can_fail_over, width, secondary); }
};

struct NodePlan {
    std::string name;
    std::vector<Nic> nics;
    std::vector<std::uint8_t> nic_of_rank; // each local rank's lane; if empty, they take the lanes in turn
    Ports ports;
    std::uint16_t probe_port = 0;
    std::vector<Nic> secondary_nics = {}; // one for each further rail, on which the ranks have the same ports
    std::uint64_t host_id = 0;            // see os::host_id_of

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

// Builds the image that a Plan reads.
class PlanWriter {
public:
    PlanWriter(std::string provider, bool opaque, Placement placement, Rails rails);

    void add(const NodePlan& node); // in the order of their ids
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
    explicit Plan(std::span<const std::byte> image); // which must outlive it

    const std::string& provider() const { return provider_; }
    const Placement& placement() const { return placement_; }
    const Rails& rails() const { return rails_; }
    std::size_t node_count() const { return node_count_; }
    NodePlan node(NodeId node) const;

    // Whether ranks must exchange their addresses. If so, the two calls below give empty ones.
    bool opaque() const { return opaque_; }

    Rail rail_of(Rank rank) const;
    FabricAddress address_of(Rank rank, Rank asker) const;

private:
    std::string provider_;
    bool opaque_ = false;
    Placement placement_;
    Rails rails_;
    std::uint32_t node_count_ = 0;
    std::span<const std::byte> ends_;
    std::span<const std::byte> entries_;
};

// A link-local IPv6 address means something only with the index of one's own interface. This puts `scope`
// into an address that another node announced, and leaves every other kind of address alone.
FabricAddress with_ipv6_scope(FabricAddress address, std::uint32_t scope);

} // namespace moor::plan
