#include "coll/tree.hpp"

#include "coll/collectives.hpp"

namespace moor::coll {
namespace {

constexpr Rank max_shallow_tree = 3;

// A chain needs one piece's time per hop to fill, and then has twice the bandwidth of a binary tree.
constexpr Rank min_chain_length = 3;
constexpr Bytes min_chain_bytes = 4 * MiB;
constexpr Bytes min_chain_bytes_per_hop = 2 * max_piece;

struct IndexRange {
    Rank first;
    Rank last;

    bool contains(Rank index) const { return first <= index && index < last; }
};

// The two subtrees of `top`: the ranges on either side of it, or the two halves if it has only one side.
std::array<IndexRange, 2> subtrees(IndexRange whole, Rank top)
{
    if (top == whole.first) {
        const Rank middle = top + 1 + (whole.last - top - 1) / 2;
        return {{{top + 1, middle}, {middle, whole.last}}};
    }
    if (top == whole.last - 1) {
        const Rank middle = whole.first + (top - whole.first) / 2;
        return {{{middle, top}, {whole.first, middle}}};
    }
    return {{{whole.first, top}, {top + 1, whole.last}}};
}

// Adds the edges of `self` in a binary tree over a range of indices, rooted at `top`. Every other subtree is
// rooted at its first index. `rank_of` and `position_of` translate an index.
template <class RankOf, class PositionOf>
void add_edges(Tree& tree, IndexRange range, Rank top, Rank self, RankOf rank_of, PositionOf position_of)
{
    while (top != self) {
        tree.has_parent = true;
        tree.parent = rank_of(top);
        const auto parts = subtrees(range, top);
        range = parts[0].contains(self) ? parts[0] : parts[1];
        top = range.first;
    }
    tree.first = position_of(range.first);
    tree.last = position_of(range.last);
    for (const IndexRange part : subtrees(range, top)) {
        if (part.first != part.last) {
            tree.children[tree.child_count++] = {rank_of(part.first), position_of(part.first),
                                                 position_of(part.last)};
        }
    }
}

// A binary tree over a range of positions in `order`.
Tree binary_tree(const comm::Subgroup& order, IndexRange range, Rank top)
{
    Tree tree;
    tree.is_shallow = range.last - range.first <= max_shallow_tree;
    tree.position = order.self;
    add_edges(
        tree, range, top, order.self, [&](Rank position) { return order[position]; },
        [](Rank position) { return position; });
    return tree;
}

Tree tree_on_node(const comm::Comm& comm, const comm::NodeMap& nodes, Rank top)
{
    const comm::Subgroup order = nodes.in_node_order(comm.rank());
    return binary_tree(order, {nodes.starts[nodes.own_node], nodes.starts[nodes.own_node + 1]}, top);
}

} // namespace

Tree intra_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes)
{
    if (nodes == nullptr) {
        return binary_tree(comm.all_ranks(), {0, comm.size()}, root);
    }

    // The root acts as the leader of its node.
    const Rank root_node = nodes->node_at(nodes->positions[root]);
    const auto leader_of = [&](Rank node) { return node == root_node ? root : nodes->leaders[node]; };
    Tree tree = tree_on_node(comm, *nodes, nodes->positions[leader_of(nodes->own_node)]);
    tree.is_shallow = comm.size() <= max_shallow_tree;
    if (!tree.has_parent) {
        add_edges(tree, {0, nodes->leader_group().size}, root_node, nodes->own_node, leader_of,
                  [&](Rank node) { return nodes->starts[node]; });
    }
    return tree;
}

Tree comm_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes)
{
    if (!comm.is_inter()) {
        return intra_tree(comm, root, nodes);
    }
    Tree tree;
    if (root == this_root) {
        tree.is_remote_root = true;
        tree.is_shallow = comm.remote_size() <= max_shallow_tree;
        tree.last = comm.remote_size();
        tree.children[tree.child_count++] = {in_remote_group(0), 0, tree.last};
        return tree;
    }
    tree = intra_tree(comm, 0, nodes);
    if (!tree.has_parent) {
        tree.has_parent = true;
        tree.parent = in_remote_group(root);
    }
    return tree;
}

Tree pipeline_tree(const comm::Comm& comm, Rank root, const comm::NodeMap* nodes, Bytes size)
{
    const comm::Subgroup chain = nodes != nullptr ? nodes->leader_group() : comm.all_ranks();
    if (size < std::max(min_chain_bytes, chain.size * min_chain_bytes_per_hop) ||
        chain.size < min_chain_length || comm.is_inter()) {
        return comm_tree(comm, root, nodes);
    }

    const Rank root_node = nodes != nullptr ? nodes->node_at(nodes->positions[root]) : root;
    const auto leader_of = [&](Rank hop) { return hop == root_node ? root : chain[hop]; };
    Tree tree =
        nodes != nullptr ? tree_on_node(comm, *nodes, nodes->positions[leader_of(chain.self)]) : Tree();
    tree.is_shallow = false;
    if (tree.has_parent) {
        return tree;
    }
    if (chain.self != root_node) {
        tree.has_parent = true;
        tree.parent = leader_of(chain.index_at(-1));
    }
    if (chain.index_at(1) != root_node) {
        tree.children[tree.child_count++] = {chain.rank_at(1), 0, 0};
    }
    return tree;
}

Tree subgroup_tree(const comm::Subgroup& subgroup)
{
    return binary_tree(subgroup, {0, subgroup.size}, 0);
}

Tree node_tree(const comm::Comm& comm, const comm::NodeMap& nodes)
{
    return tree_on_node(comm, nodes, nodes.starts[nodes.own_node]);
}

} // namespace moor::coll
