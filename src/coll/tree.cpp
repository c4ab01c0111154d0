#include "coll/tree.hpp"

#include "coll/collectives.hpp"

namespace moor::coll {
namespace {

constexpr Rank largest_shallow_tree = 3;

// A chain takes one piece's time for each link to fill, and then runs at twice the binary tree's rate.
constexpr Rank fewest_links = 3;
constexpr Bytes least_chained = 4 * MiB;
constexpr Bytes chained_per_link = 2 * largest_piece;

struct Stretch {
    Rank first;
    Rank last;

    bool holds(Rank index) const { return first <= index && index < last; }
};

// The two subtrees of `top`: what lies on either side of it, or else the halves of its only side.
std::array<Stretch, 2> subtrees(Stretch whole, Rank top)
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

// Adds the edges of `self` in a binary tree over some indices. Below the top, a subtree's root is its first
// index. `rank_of` and `position_of` say what an index stands for.
template <class RankOf, class PositionOf>
void grow(Tree& tree, Stretch stretch, Rank top, Rank self, RankOf rank_of, PositionOf position_of)
{
    while (top != self) {
        tree.has_parent = true;
        tree.parent = rank_of(top);
        const auto parts = subtrees(stretch, top);
        stretch = parts[0].holds(self) ? parts[0] : parts[1];
        top = stretch.first;
    }
    tree.first = position_of(stretch.first);
    tree.last = position_of(stretch.last);
    for (const Stretch part : subtrees(stretch, top)) {
        if (part.first != part.last) {
            tree.branches[tree.child_count++] = {rank_of(part.first), position_of(part.first),
                                                 position_of(part.last)};
        }
    }
}

// Over a stretch of the line.
Tree simple_tree(const comm::Subgroup& line, Stretch stretch, Rank top)
{
    Tree tree;
    tree.is_shallow = stretch.last - stretch.first <= largest_shallow_tree;
    tree.position = line.self;
    grow(
        tree, stretch, top, line.self, [&](Rank position) { return line[position]; },
        [](Rank position) { return position; });
    return tree;
}

Tree tree_on_node(const comm::Comm& team, const comm::NodeMap& nodes, Rank top)
{
    const comm::Subgroup line = {nodes.ranks.data(), team.size(), nodes.positions[team.rank()]};
    return simple_tree(line, {nodes.starts[nodes.own], nodes.starts[nodes.own + 1]}, top);
}

} // namespace

Tree local_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes)
{
    if (nodes == nullptr) {
        return simple_tree(team.all_ranks(), {0, team.size()}, root);
    }

    // The root takes the place of its node's leader.
    const Rank home = nodes->node_at(nodes->positions[root]);
    const auto leader_of = [&](Rank node) { return node == home ? root : nodes->leaders[node]; };
    Tree tree = tree_on_node(team, *nodes, nodes->positions[leader_of(nodes->own)]);
    tree.is_shallow = team.size() <= largest_shallow_tree;
    if (!tree.has_parent) {
        grow(tree, {0, nodes->circle_of_leaders().size}, home, nodes->own, leader_of,
             [&](Rank node) { return nodes->starts[node]; });
    }
    return tree;
}

Tree team_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes)
{
    if (!team.is_inter()) {
        return local_tree(team, root, nodes);
    }
    Tree tree;
    if (root == this_root) {
        tree.is_outside = true;
        tree.is_shallow = team.remote_size() <= largest_shallow_tree;
        tree.last = team.remote_size();
        tree.branches[tree.child_count++] = {in_remote_group(0), 0, tree.last};
        return tree;
    }
    tree = local_tree(team, 0, nodes);
    if (!tree.has_parent) {
        tree.has_parent = true;
        tree.parent = in_remote_group(root);
    }
    return tree;
}

Tree stream_tree(const comm::Comm& team, Rank root, const comm::NodeMap* nodes, Bytes size)
{
    const comm::Subgroup links = nodes != nullptr ? nodes->circle_of_leaders() : team.all_ranks();
    if (size < std::max(least_chained, links.size * chained_per_link) || links.size < fewest_links ||
        team.is_inter()) {
        return team_tree(team, root, nodes);
    }

    const Rank home = nodes != nullptr ? nodes->node_at(nodes->positions[root]) : root;
    const auto leader_of = [&](Rank link) { return link == home ? root : links[link]; };
    Tree tree =
        nodes != nullptr ? tree_on_node(team, *nodes, nodes->positions[leader_of(links.self)]) : Tree();
    tree.is_shallow = false;
    if (tree.has_parent) {
        return tree;
    }
    if (links.self != home) {
        tree.has_parent = true;
        tree.parent = leader_of(links.index_at(-1));
    }
    if (links.index_at(1) != home) {
        tree.branches[tree.child_count++] = {links.rank_at(1), 0, 0};
    }
    return tree;
}

Tree circle_tree(const comm::Subgroup& circle)
{
    return simple_tree(circle, {0, circle.size}, 0);
}

Tree node_tree(const comm::Comm& team, const comm::NodeMap& nodes)
{
    return tree_on_node(team, nodes, nodes.starts[nodes.own]);
}

} // namespace moor::coll
