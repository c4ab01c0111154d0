// The binary tree that broadcast, reduce, gather and scatter use.
#pragma once

#include "coll/exchange.hpp"

#include <algorithm>
#include <array>

namespace moor::coll {

// One rank's view of the tree. Each rank has a position: its rank, or its position in the node map if the
// tree is hierarchical. Every subtree covers a contiguous range of positions, so a reduction keeps its
// operands in order for any root.
//
// A rank has up to two children on its own node. Each node's leader has up to two more on other nodes.
struct Tree {
    struct Child {
        Rank rank;
        Rank first; // the child's subtree has the positions from `first` to `last`
        Rank last;  // exclusive
    };

    bool has_parent = false;
    bool is_remote_root = false; // an intercommunicator's root, which has no position
    bool is_shallow = false;     // too small to gain from pipelining
    Rank parent = 0;
    Rank position = 0;
    Rank first = 0;
    Rank last = 0;
    int child_count = 0;
    std::array<Child, 4> children; // nearest first
};

// A tree over the local group. It is hierarchical unless `nodes` is null.
Tree intra_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes);

// Like intra_tree, but on an intercommunicator the tree leads from the root to the whole remote group.
Tree comm_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes);

// Like comm_tree, for `size` bytes of a broadcast or a commutative reduction. If the data can fill the
// pipeline, the nodes form a chain, so that each sends and receives it only once. A chain's subtrees are not
// ranges of positions.
Tree pipeline_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes, Bytes size);

// A tree over a subgroup, rooted at its first member.
Tree subgroup_tree(const comm::Subgroup& subgroup);

// A tree over this rank's node, rooted at the leader. Its positions are those of the node map.
Tree node_tree(const comm::Comm& comm, const comm::NodeMap& nodes);

// Data is pipelined along a tree in pieces. The pieces start small, to fill the pipeline quickly, and then
// grow. The first short piece ends the stream, so ranks that disagree on the total still agree on the end.
constexpr Bytes max_piece = 256 * KiB;

inline Bytes next_piece_size(Bytes done)
{
    return std::clamp(done / 4, 32 * KiB, max_piece);
}

} // namespace moor::coll
