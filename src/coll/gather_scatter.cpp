// Gather and scatter: a binary tree for small blocks among many ranks, and linear otherwise.
#include "coll/algorithms.hpp"
#include "coll/host_blocks.hpp"

namespace moor::coll {
namespace {

using Fit = Exchange::Fit;

enum class Flow : bool { to_root, from_root };

Task gather_scatter_linear(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Flow flow,
                           Fit fit)
{
    const comm::Comm& comm = exchange.comm();
    const auto move = [&](Rank other, const Buffer& data, bool is_incoming) {
        if (is_incoming) {
            exchange.receive(exchange.remote(other), data, fit);
        } else {
            exchange.send(exchange.remote(other), data);
        }
    };

    if (!is_root(comm, root)) {
        move(root, own, flow == Flow::from_root);
        co_await exchange;
        co_return;
    }

    const Exchange::Throttle throttle = {exchange, max_outstanding};
    for (Rank rank = 0; rank < comm.remote_size(); rank++) {
        if (rank != root) {
            move(rank, blocks[rank], flow == Flow::to_root);
            co_await throttle;
        }
    }
    // The root's own data may be shorter than its block, as in other MPIs.
    if (!comm.is_inter() && flow == Flow::to_root) {
        exchange.copy(blocks[root], own, Fit::up_to);
    } else if (!comm.is_inter()) {
        exchange.copy(own, blocks[root], Fit::up_to);
    }
    co_await exchange;
}

Buffer bytes_of(const Tree& tree, const Partition& partition, std::byte* memory, Rank first, Rank last)
{
    return datatype::plain_bytes(datatype::displace(memory, partition[first] - partition[tree.first]),
                                 partition[last] - partition[first]);
}

// The blocks of this rank's subtree, packed in order of position.
struct StagedBlocks {
    StagedBlocks(const comm::Comm& comm, Rank root, Bytes size)
        : nodes(node_map_for_tree(comm)),
          tree(comm_tree(comm, root, nodes)),
          partition{nullptr, size, 1},
          memory((tree.last - tree.first) * size)
    {
    }

    Buffer between(Rank first, Rank last) const
    {
        return bytes_of(tree, partition, memory.data(), first, last);
    }
    Buffer at(Rank position) const { return between(position, position + 1); }
    Rank rank_at(Rank position) const { return nodes != nullptr ? nodes->ranks[position] : position; }

    const comm::NodeMap* nodes;
    Tree tree;
    Partition partition;
    Scratch memory;
};

Task gather_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Bytes size)
{
    const StagedBlocks staged(exchange.comm(), root, size);
    const Tree& tree = staged.tree;
    if (tree.has_parent) {
        exchange.copy(staged.at(tree.position), own);
    } else if (!tree.is_remote_root) {
        exchange.copy(blocks[root], own, Fit::up_to);
        exchange.copy(staged.at(tree.position), blocks[root]);
    }

    const Task gathering = tree_gather(exchange, tree, staged.partition, staged.memory.data());
    co_await gathering;

    if (!tree.has_parent && !exchange.has_failed()) {
        for (Rank position = 0; position < tree.last; position++) {
            exchange.copy(blocks[staged.rank_at(position)], staged.at(position));
        }
    }
}

Task scatter_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Bytes size)
{
    const StagedBlocks staged(exchange.comm(), root, size);
    const Tree& tree = staged.tree;
    for (Rank position = 0; position < tree.last && !tree.has_parent; position++) {
        exchange.copy(staged.at(position), blocks[staged.rank_at(position)]);
    }

    const Task scattering =
        tree_scatter(exchange, tree, staged.partition, staged.memory.data(), byte_layout());
    co_await scattering;

    // With MPI_IN_PLACE the root's own block may be read-only, so it must not be copied from the staging
    // buffer.
    if (!tree.is_remote_root && !exchange.has_failed()) {
        exchange.copy(own, tree.has_parent ? staged.at(tree.position) : blocks[root],
                      tree.has_parent ? Fit::exact : Fit::up_to);
    }
}

Task gather_scatter_regular(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root, Flow flow)
{
    if (are_small_on_device(blocks)) [[unlikely]] {
        const BlockUse use = flow == Flow::to_root ? use_for_gathering(own, blocks) : BlockUse::read;
        return with_host_blocks(exchange, blocks, use, [&exchange, &own, root, flow](const Blocks& copies) {
            return gather_scatter_regular(exchange, own, copies, root, flow);
        });
    }
    const comm::Comm& comm = exchange.comm();
    const Bytes size = is_root(comm, root) ? blocks[0].size : own.size;
    if (block_count(comm, root) <= few_ranks || size > max_staged_block) {
        return gather_scatter_linear(exchange, own, blocks, root, flow, Fit::exact);
    }
    return (flow == Flow::to_root ? gather_binary_tree : scatter_binary_tree)(exchange, own, blocks, root,
                                                                              size);
}

} // namespace

Task tree_gather(Exchange& exchange, Tree tree, Partition partition, std::byte* memory)
{
    for (int child = 0; child < tree.child_count; child++) {
        const Tree::Child& subtree = tree.children[child];
        exchange.receive(subtree.rank, bytes_of(tree, partition, memory, subtree.first, subtree.last));
    }
    co_await exchange;
    if (tree.has_parent) {
        exchange.forward(tree.parent, bytes_of(tree, partition, memory, tree.first, tree.last));
        co_await exchange;
    }
}

Task tree_scatter(Exchange& exchange, Tree tree, Partition partition, void* origin,
                  const datatype::Layout& layout)
{
    const auto between = [&](Rank first, Rank last) {
        return layout.buffer(layout.item(origin, partition[first] - partition[tree.first]),
                             partition[last] - partition[first]);
    };
    if (tree.has_parent) {
        exchange.receive(tree.parent, between(tree.first, tree.last));
        co_await exchange;
    }
    for (int child = tree.child_count - 1; child >= 0; child--) {
        const Tree::Child& subtree = tree.children[child];
        exchange.forward(subtree.rank, between(subtree.first, subtree.last));
    }
    co_await exchange;
}

Task gather(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    return gather_scatter_regular(exchange, own, blocks, root, Flow::to_root);
}

Task scatter(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    return gather_scatter_regular(exchange, own, blocks, root, Flow::from_root);
}

Task gatherv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    if (block_count(exchange.comm(), root) > few_ranks) {
        return gatherv_binary_tree(exchange, own, blocks, root);
    }
    return gather_scatter_linear(exchange, own, blocks, root, Flow::to_root, Fit::up_to);
}

Task scatterv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    if (block_count(exchange.comm(), root) > few_ranks) {
        return scatterv_binary_tree(exchange, own, blocks, root);
    }
    return gather_scatter_linear(exchange, own, blocks, root, Flow::from_root, Fit::up_to);
}

} // namespace moor::coll
