// The one tree along which data is broadcast, reduced, gathered and scattered.
#pragma once

#include "coll/exchange.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace moor::coll {

// One rank's part of it. The ranks stand in a line, node by node if the tree follows nodes, and every
// subtree is a stretch of that line, so a reduction can keep its operands in order whatever the root.
// A rank has up to two children on its own node, and one rank on each node has two more on other nodes.
struct Tree {
    struct Branch {
        Rank rank;
        Rank first; // its subtree's positions in the line
        Rank last;  // exclusive
    };

    bool has_parent = false;
    bool is_outside = false; // a root in the other group, which has no position
    bool is_shallow = false; // too small for a pipeline to pay
    Rank parent = 0;
    Rank position = 0;
    Rank first = 0;
    Rank last = 0;
    int child_count = 0;
    std::array<Branch, 4> branches;

    // Nearest first.
    std::span<const Branch> children() const { return std::span(branches).first(child_count); }
};

// `nodes` is null for a tree that ignores them.
Tree local_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes);

// The same, unless the team has two groups. Then it leads from the root to all of the other group.
Tree team_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes);

// The same for `size` bytes whose order does not matter. If they are enough to fill it, the nodes form a
// chain, so that none sends or receives them twice. Its subtrees are not stretches of the line.
Tree stream_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes, Bytes size);

// Rooted at the circle's first rank.
Tree circle_tree(const comm::Subgroup& circle);

// This rank's node alone, rooted at its leader. Positions are those of the whole line.
Tree node_tree(const comm::Comm& team, const comm::NodeMap& nodes);

// Data passes along a tree as a stream of pieces. They start small, to fill the pipeline quickly, and grow.
// The last is the first that is short, so even ranks that disagree on the total all see where it ends.
constexpr Bytes largest_piece = 256 * KiB;

inline Bytes piece_after(Bytes done)
{
    return std::clamp(done / 4, 32 * KiB, largest_piece);
}

} // namespace moor::coll
