// Which ranks of a communicator share a node. The hierarchical collectives are built on it.
#pragma once

#include "comm/subgroup.hpp"
#include "util/ref.hpp"

#include <span>
#include <vector>

namespace moor::comm {

// Nodes are numbered in the order of their lowest ranks. Node order lists the ranks of node 0, then those of
// node 1, and so on. A rank's position is its index in that order.
struct NodeMap : RefCounted {
    // `node_of` gives each rank's node number, which is less than `node_count`.
    NodeMap(std::span<const Rank> node_of, Rank node_count, Rank self);

    std::vector<Rank> ranks;     // by position
    std::vector<Rank> positions; // by rank
    std::vector<Rank> starts;    // each node's first position, followed by the number of ranks
    std::vector<Rank> leaders;   // each node's lowest rank
    Rank own_node = 0;
    Rank max_node_size = 0;
    bool is_in_order = true; // whether each rank's position equals its rank

    Rank node_at(Rank position) const;

    Subgroup leader_group() const { return {leaders.data(), static_cast<Rank>(leaders.size()), own_node}; }

    // In both, `self` is this process's rank.
    Subgroup in_node_order(Rank self) const
    {
        return {ranks.data(), static_cast<Rank>(ranks.size()), positions[self]};
    }

    Subgroup node_group(Rank self) const
    {
        const Rank first = starts[own_node];
        return {&ranks[first], starts[own_node + 1] - first, positions[self] - first};
    }
};

} // namespace moor::comm
