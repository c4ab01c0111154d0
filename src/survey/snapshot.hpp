// All that a node's record is made from, as plain data. Another machine, or a later release, can repeat the
// survey from it.
#pragma once

#include "plan/node_record.hpp"
#include "plan/policy.hpp"

namespace moor::survey {

struct NodeSnapshot {
    std::string name;
    std::vector<plan::Interface> netdevs = {}; // from netlink, without what sysfs adds
    std::vector<std::string> files = {};       // see NodeFiles::lines
    std::vector<plan::ProviderEntry> entries = {};
    std::optional<std::uint64_t> lock_limit = {};
    std::string error = {}; // why libfabric cannot be used at all

    void fields(auto& visit)
    {
        visit("name", name);
        visit("netdevs", netdevs);
        visit("files", files);
        visit("entries", entries);
        visit("lock_limit", lock_limit);
        visit("error", error);
    }
};

// Sets `netdevs` and `files` from this node. The files are those that the survey reads, and others that
// describe the NICs, such as their firmware and error counters. `launcher` is as for read_node.
void add_own_devices(NodeSnapshot& snapshot, std::span<const IpAddress> launcher);

// The record that an agent on that node would make, apart from its ports and the CPUs near its NICs.
plan::NodeRecord replay(const NodeSnapshot& snapshot, const plan::Policy& policy);

} // namespace moor::survey
