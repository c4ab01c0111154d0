// Finds a job's networks: the sets of interfaces, on different nodes, that seem to be connected.
#pragma once

#include "plan/job.hpp"

namespace moor::planner {

// One interface of one node and one of its addresses, as indices into the node's record.
struct NetworkMember {
    static constexpr std::uint8_t no_address = 255;

    std::uint8_t interface = 0;
    std::uint8_t address = no_address;

    const plan::Interface& interface_in(const plan::NodeRecord& node) const
    {
        return node.interfaces[interface];
    }
    IpAddress address_in(const plan::NodeRecord& node) const
    {
        return address == no_address ? IpAddress{} : interface_in(node).addresses[address];
    }
};

// Interfaces that seem to belong together, with at least one on every node.
struct Network {
    std::string name; // "ib0"; "ib0+ib1" for several on a node; "ib0/ibp3s0" where nodes differ
    std::vector<NetworkMember> members;
    std::vector<std::uint32_t> starts = {0}; // node n has members[starts[n]] up to members[starts[n + 1]]
    bool one_subnet = false;

    std::span<const NetworkMember> members_on(std::size_t node) const
    {
        return std::span(members).subspan(starts[node], starts[node + 1] - starts[node]);
    }
};

// The addresses that more than one node has, such as docker0's. They cannot identify a node.
class DuplicateAddresses {
public:
    explicit DuplicateAddresses(const plan::Job& job);
    bool contain(IpAddress address) const;

private:
    std::vector<IpAddress> sorted_;
};

// Groups interfaces by subnet, then by name, then by equal traits. Networks may overlap, and their members
// may be broken.
std::vector<Network> find_networks(const plan::Job& job);

} // namespace moor::planner
