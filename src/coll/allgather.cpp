// Allgather and allgatherv: linear, circulant, ring, or one broadcast per rank.
#include "coll/algorithms.hpp"
#include "coll/host_blocks.hpp"

namespace moor::coll {
namespace {

// Blocks are packed into one buffer if their total or their average is within these limits.
constexpr Bytes small_total = 128 * KiB;
constexpr Bytes small_block = 4 * KiB;

// A ring is as slow as if every block were the largest. If the largest exceeds this multiple of the average,
// a broadcast from each rank is faster.
constexpr Bytes max_ring_skew = 4;

// Gathers packed blocks at each node's leader, allgathers among the leaders, and broadcasts within each node.
Task allgather_hierarchical(Exchange& exchange, const comm::NodeMap& nodes, Partition partition,
                            std::byte* memory)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task gathering =
        tree_gather(exchange, tree, partition, datatype::displace(memory, partition[tree.first]));
    co_await gathering;

    if (!tree.has_parent) {
        const comm::Subgroup leaders = nodes.leader_group();
        const Scratch table((leaders.size + 1) * sizeof(Count));
        auto* starts = reinterpret_cast<Count*>(table.data());
        for (Rank node = 0; node <= leaders.size; node++) {
            starts[node] = partition[nodes.starts[node]];
        }
        const Partition by_node = {starts, partition.total, leaders.size};
        const Task allgathering =
            allgather_circulant(exchange, leaders, by_node, memory, layout_of(datatype::Element::byte));
        co_await allgathering;
    }

    const Task broadcasting = tree_broadcast(exchange, tree, datatype::plain_bytes(memory, partition.total));
    co_await broadcasting;
}

// Packs the blocks into one buffer, and runs the circulant algorithm on it, among the leaders if possible.
Task allgather_packed(Exchange& exchange, const Buffer& own, const Blocks& blocks, Bytes total)
{
    const comm::NodeMap* nodes = exchange.comm().node_map();
    const comm::Subgroup order = exchange.comm().in_node_order();

    const Scratch table(blocks.is_regular() ? 0 : (order.size + 1) * sizeof(Count));
    auto* starts = reinterpret_cast<Count*>(table.data());
    if (starts != nullptr) {
        starts[0] = 0;
        for (Rank position = 0; position < order.size; position++) {
            starts[position + 1] = starts[position] + blocks[order[position]].size;
        }
    }
    const Partition partition = {starts, total, order.size};

    const bool is_staged = !blocks.is_packed() || (nodes != nullptr && !nodes->is_in_order);
    const Scratch staging(is_staged ? total : 0);
    std::byte* const memory = is_staged ? staging.data() : blocks[0].address;
    const auto packed = [&](Rank position) {
        return datatype::plain_bytes(datatype::displace(memory, partition[position]),
                                     blocks[order[position]].size);
    };

    exchange.copy(packed(order.self), own);
    const Task allgathering = nodes != nullptr ? allgather_hierarchical(exchange, *nodes, partition, memory)
                                               : allgather_circulant(exchange, order, partition, memory,
                                                                     layout_of(datatype::Element::byte));
    co_await allgathering;

    if (is_staged && !exchange.has_failed()) {
        for (Rank position = 0; position < order.size; position++) {
            exchange.copy(blocks[order[position]], packed(position));
        }
    }
}

// The ring follows node order, so each block enters each node only once.
Task allgather_ring(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Subgroup ring = exchange.comm().in_node_order();
    exchange.copy(blocks[ring.rank_at(0)], own);
    for (Rank round = 0; round + 1 < ring.size; round++) {
        exchange.forward(ring.rank_at(1), blocks[ring.rank_at(-round)]);
        exchange.receive(ring.rank_at(-1), blocks[ring.rank_at(-round - 1)]);
        co_await exchange;
    }
}

Task allgather_by_broadcasts(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    exchange.copy(blocks[exchange.comm().rank()], own);
    for (Rank root = 0; root < exchange.comm().size(); root++) {
        if (blocks[root].size != 0) {
            const Task broadcasting = broadcast_intra(exchange, blocks[root], root);
            co_await broadcasting;
        }
    }
}

// Broadcasts the remote group's blocks from rank 0 to the local group. Small blocks are packed together.
Task broadcast_blocks(Exchange& exchange, const Blocks& blocks)
{
    const comm::Comm& comm = exchange.comm();
    for (Rank first = 0, last = 1; first < comm.remote_size(); first = last++) {
        Bytes size = blocks[first].size;
        while (last < comm.remote_size() && size + blocks[last].size <= small_total) {
            size += blocks[last++].size;
        }
        const bool is_staged = last > first + 1;
        const Scratch staging(is_staged ? size : 0);
        const auto for_each_staged = [&](auto action) {
            std::byte* slot = staging.data();
            for (Rank rank = first; rank < last; slot += blocks[rank++].size) {
                action(blocks[rank], datatype::plain_bytes(slot, blocks[rank].size));
            }
        };

        if (is_staged && comm.rank() == 0) {
            for_each_staged([&](const Buffer& block, const Buffer& slot) { exchange.copy(slot, block); });
        }
        const Buffer batch = is_staged ? datatype::plain_bytes(staging.data(), size) : blocks[first];
        const Task broadcasting = broadcast_intra(exchange, batch, 0);
        co_await broadcasting;
        if (is_staged && comm.rank() != 0 && !exchange.has_failed()) {
            for_each_staged([&](const Buffer& block, const Buffer& slot) { exchange.copy(block, slot); });
        }
    }
}

// Each group in turn gathers its blocks at the remote group's rank 0, which then broadcasts them.
Task allgather_inter(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Comm& comm = exchange.comm();
    for (int phase = 0; phase < 2; phase++) {
        const bool is_sending = comm.is_low_group() == (phase == 0);
        if (is_sending || comm.rank() == 0) {
            const Rank root = is_sending ? 0 : this_root;
            const Task gathering = (blocks.is_regular() ? gather : gatherv)(exchange, own, blocks, root);
            co_await gathering;
        }
    }
    const Task broadcasting = broadcast_blocks(exchange, blocks);
    co_await broadcasting;
}

Task allgather_linear(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Subgroup subgroup = exchange.comm().all_ranks();
    const auto fit = blocks.is_regular() ? Exchange::Fit::exact : Exchange::Fit::up_to;
    for (Rank distance = 1; distance < subgroup.size; distance++) {
        exchange.send(subgroup.rank_at(distance), own);
        exchange.receive(subgroup.rank_at(-distance), blocks[subgroup.rank_at(-distance)], fit);
    }
    exchange.copy(blocks[subgroup.self], own, fit);
    co_await exchange;
}

// Other MPIs allow a rank's data to be shorter than its block. The whole block is then sent, as in place.
Task allgather_padded(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const Buffer block = blocks[exchange.comm().rank()];
    exchange.copy(block, own, Exchange::Fit::up_to);
    const Task gathering = allgather_intra(exchange, block, blocks);
    co_await gathering;
}

} // namespace

Task allgather_intra(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Comm& comm = exchange.comm();
    const bool is_direct = comm.size() <= few_ranks && comm.node_map() == nullptr;
    if (own.size < blocks[comm.rank()].size && (blocks.is_regular() || !is_direct)) [[unlikely]] {
        return allgather_padded(exchange, own, blocks);
    }
    if (is_direct) {
        return allgather_linear(exchange, own, blocks);
    }

    Bytes total = 0;
    Bytes largest = 0;
    for (const Buffer& block : blocks.samples()) {
        total += blocks.is_regular() ? block.size * comm.size() : block.size;
        largest = std::max(largest, block.size);
    }
    if (total <= std::max(small_total, small_block * comm.size())) {
        return allgather_packed(exchange, own, blocks, total);
    }
    if (largest > total / comm.size() * max_ring_skew) {
        return allgather_by_broadcasts(exchange, own, blocks);
    }
    return allgather_ring(exchange, own, blocks);
}

Task allgather(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    if (are_small_on_device(blocks)) [[unlikely]] {
        return with_host_blocks(exchange, blocks, use_for_gathering(own, blocks),
                                [&](const Blocks& copies) { return allgather(exchange, own, copies); });
    }
    return (exchange.comm().is_inter() ? allgather_inter : allgather_intra)(exchange, own, blocks);
}

} // namespace moor::coll
