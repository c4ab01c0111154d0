// Gather and scatter.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

using Fit = Exchange::Fit;

enum class Flow : bool { to_root, from_root };

Task move_directly(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Flow flow, Fit fit)
{
    const comm::Comm& team = exchange.comm();
    const auto move = [&](Rank other, const Buffer& data, bool is_incoming) {
        if (is_incoming) {
            exchange.receive(exchange.remote(other), data, fit);
        } else {
            exchange.send(exchange.remote(other), data);
        }
    };

    if (!is_root(team, root)) {
        move(root, own, flow == Flow::from_root);
        co_await exchange;
        co_return;
    }

    const Exchange::Window window = {exchange, message_window};
    for (Rank rank = 0; rank < team.remote_size(); rank++) {
        if (rank != root) {
            move(rank, blocks[rank], flow == Flow::to_root);
            co_await window;
        }
    }
    // The root's own data may be shorter than its place, as in other MPIs.
    if (!team.is_inter() && flow == Flow::to_root) {
        exchange.copy(blocks[root], own, Fit::up_to);
    } else if (!team.is_inter()) {
        exchange.copy(own, blocks[root], Fit::up_to);
    }
    co_await exchange;
}

Buffer bytes_of(const Tree& tree, const Cuts& cuts, std::byte* memory, Rank first, Rank last)
{
    return datatype::plain_bytes(datatype::displace(memory, cuts[first] - cuts[tree.first]),
                                 cuts[last] - cuts[first]);
}

// The blocks of this rank's subtree, packed in the order of the line.
struct StagedBlocks {
    // A root in the other group does not know this group's nodes.
    StagedBlocks(const comm::Comm& team, Rank root, Bytes size)
        : nodes(team.is_inter() ? nullptr : team.node_map()),
          tree(team_tree(team, root, nodes)),
          cuts{nullptr, size, 1},
          memory((tree.last - tree.first) * size)
    {
    }

    Buffer between(Rank first, Rank last) const { return bytes_of(tree, cuts, memory.data(), first, last); }
    Buffer at(Rank position) const { return between(position, position + 1); }
    Rank rank_at(Rank position) const { return nodes != nullptr ? nodes->ranks[position] : position; }

    const comm::NodeMap* nodes;
    Tree tree;
    Cuts cuts;
    Scratch memory;
};

Task gather_by_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Bytes size)
{
    const StagedBlocks staged(exchange.comm(), root, size);
    const Tree& tree = staged.tree;
    if (tree.has_parent) {
        exchange.copy(staged.at(tree.position), own);
    } else if (!tree.is_outside) {
        exchange.copy(blocks[root], own, Fit::up_to);
        exchange.copy(staged.at(tree.position), blocks[root]);
    }

    const Task gathering = gather_up(exchange, tree, staged.cuts, staged.memory.data());
    co_await gathering;

    if (!tree.has_parent && !exchange.has_failed()) {
        for (Rank position = 0; position < tree.last; position++) {
            exchange.copy(blocks[staged.rank_at(position)], staged.at(position));
        }
    }
}

Task scatter_by_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Bytes size)
{
    const StagedBlocks staged(exchange.comm(), root, size);
    const Tree& tree = staged.tree;
    for (Rank position = 0; position < tree.last && !tree.has_parent; position++) {
        exchange.copy(staged.at(position), blocks[staged.rank_at(position)]);
    }

    const Task scattering = scatter_down(exchange, tree, staged.cuts, staged.memory.data(), byte_layout());
    co_await scattering;

    // In place, the root's own block may be in memory that cannot be written.
    if (!tree.is_outside && !exchange.has_failed()) {
        exchange.copy(own, tree.has_parent ? staged.at(tree.position) : blocks[root],
                      tree.has_parent ? Fit::exact : Fit::up_to);
    }
}

Task move_regular_blocks(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Flow flow)
{
    const comm::Comm& team = exchange.comm();
    const Bytes size = is_root(team, root) ? blocks[0].size : own.size;
    if (blocks_for(team, root) <= few_ranks || size > largest_staged_block) {
        return move_directly(exchange, own, blocks, root, flow, Fit::exact);
    }
    return (flow == Flow::to_root ? gather_by_tree : scatter_by_tree)(exchange, own, blocks, root, size);
}

} // namespace

Task gather_up(Exchange& exchange, Tree tree, Cuts cuts, std::byte* memory)
{
    for (int child = 0; child < tree.child_count; child++) {
        const Tree::Branch& branch = tree.branches[child];
        exchange.receive(branch.rank, bytes_of(tree, cuts, memory, branch.first, branch.last));
    }
    co_await exchange;
    if (tree.has_parent) {
        exchange.forward(tree.parent, bytes_of(tree, cuts, memory, tree.first, tree.last));
        co_await exchange;
    }
}

Task scatter_down(Exchange& exchange, Tree tree, Cuts cuts, void* origin, const datatype::Layout& layout)
{
    const auto between = [&](Rank first, Rank last) {
        return layout.buffer(layout.item(origin, cuts[first] - cuts[tree.first]), cuts[last] - cuts[first]);
    };
    if (tree.has_parent) {
        exchange.receive(tree.parent, between(tree.first, tree.last));
        co_await exchange;
    }
    for (int child = tree.child_count - 1; child >= 0; child--) {
        const Tree::Branch& branch = tree.branches[child];
        exchange.forward(branch.rank, between(branch.first, branch.last));
    }
    co_await exchange;
}

Task gather(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    return move_regular_blocks(exchange, own, blocks, root, Flow::to_root);
}

Task scatter(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    return move_regular_blocks(exchange, own, blocks, root, Flow::from_root);
}

Task gatherv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    if (blocks_for(exchange.comm(), root) > few_ranks) {
        return gather_parcels(exchange, own, blocks, root);
    }
    return move_directly(exchange, own, blocks, root, Flow::to_root, Fit::up_to);
}

Task scatterv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    if (blocks_for(exchange.comm(), root) > few_ranks) {
        return scatter_parcels(exchange, own, blocks, root);
    }
    return move_directly(exchange, own, blocks, root, Flow::from_root, Fit::up_to);
}

} // namespace moor::coll
