// Allgather, with regular or irregular blocks.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

// Blocks are packed together if they come to no more than the first in all, or the second on average.
constexpr Bytes small_total = 128 * KiB;
constexpr Bytes small_block = 4 * KiB;

// A ring takes as long as if every block were the largest. Past this many times the average, that is slower
// than a broadcast from each rank.
constexpr Bytes worst_skew = 4;

comm::Subgroup line_of(const comm::Comm& team)
{
    const comm::NodeMap* nodes = team.node_map();
    return nodes == nullptr ? team.all_ranks()
                            : comm::Subgroup{nodes->ranks.data(), team.size(), nodes->positions[team.rank()]};
}

// Gives every rank the packed blocks of all, with only the nodes' leaders on the network.
Task spread_through_leaders(Exchange& exchange, const comm::NodeMap& nodes, Cuts cuts, std::byte* memory)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task gathering = gather_up(exchange, tree, cuts, datatype::displace(memory, cuts[tree.first]));
    co_await gathering;

    if (!tree.has_parent) {
        const comm::Subgroup leaders = nodes.circle_of_leaders();
        const Scratch table((leaders.size + 1) * sizeof(Count));
        auto* starts = reinterpret_cast<Count*>(table.data());
        for (Rank node = 0; node <= leaders.size; node++) {
            starts[node] = cuts[nodes.starts[node]];
        }
        const Cuts by_node = {starts, cuts.total, leaders.size};
        const Task spreading =
            spread_parts(exchange, leaders, by_node, memory, layout_of(datatype::Element::byte));
        co_await spreading;
    }

    const Task telling = broadcast_down(exchange, tree, datatype::plain_bytes(memory, cuts.total));
    co_await telling;
}

Task allgather_packed(Exchange& exchange, const Buffer& own, const Blocks& blocks, Bytes total)
{
    const comm::NodeMap* nodes = exchange.comm().node_map();
    const comm::Subgroup line = line_of(exchange.comm());

    const Scratch table(blocks.is_regular() ? 0 : (line.size + 1) * sizeof(Count));
    auto* starts = reinterpret_cast<Count*>(table.data());
    if (starts != nullptr) {
        starts[0] = 0;
        for (Rank position = 0; position < line.size; position++) {
            starts[position + 1] = starts[position] + blocks[line[position]].size;
        }
    }
    const Cuts cuts = {starts, total, line.size};

    const bool is_staged = !blocks.is_packed() || (nodes != nullptr && !nodes->is_in_order);
    const Scratch staging(is_staged ? total : 0);
    std::byte* const memory = is_staged ? staging.data() : blocks[0].address;
    const auto packed = [&](Rank position) {
        return datatype::plain_bytes(datatype::displace(memory, cuts[position]), blocks[line[position]].size);
    };

    exchange.copy(packed(line.self), own);
    const Task spreading =
        nodes != nullptr ? spread_through_leaders(exchange, *nodes, cuts, memory)
                         : spread_parts(exchange, line, cuts, memory, layout_of(datatype::Element::byte));
    co_await spreading;

    if (is_staged && !exchange.has_failed()) {
        for (Rank position = 0; position < line.size; position++) {
            exchange.copy(blocks[line[position]], packed(position));
        }
    }
}

// The ring goes node by node, so each block enters each node once.
Task allgather_in_ring(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Subgroup ring = line_of(exchange.comm());
    exchange.copy(blocks[ring.rank_at(0)], own);
    for (Rank step = 0; step + 1 < ring.size; step++) {
        exchange.forward(ring.rank_at(1), blocks[ring.rank_at(-step)]);
        exchange.receive(ring.rank_at(-1), blocks[ring.rank_at(-step - 1)]);
        co_await exchange;
    }
}

Task allgather_by_broadcasts(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    exchange.copy(blocks[exchange.comm().rank()], own);
    for (Rank root = 0; root < exchange.comm().size(); root++) {
        if (blocks[root].size != 0) {
            const Task telling = broadcast_intra(exchange, blocks[root], root);
            co_await telling;
        }
    }
}

// Gives the local group the remote group's blocks, which rank 0 has. Small ones travel together.
Task broadcast_blocks(Exchange& exchange, const Blocks& blocks)
{
    const comm::Comm& team = exchange.comm();
    for (Rank first = 0, last = 1; first < team.remote_size(); first = last++) {
        Bytes size = blocks[first].size;
        while (last < team.remote_size() && size + blocks[last].size <= small_total) {
            size += blocks[last++].size;
        }
        const bool is_staged = last > first + 1;
        const Scratch staging(is_staged ? size : 0);
        const auto for_each_staged = [&](auto action) {
            std::byte* place = staging.data();
            for (Rank rank = first; rank < last; place += blocks[rank++].size) {
                action(blocks[rank], datatype::plain_bytes(place, blocks[rank].size));
            }
        };

        if (is_staged && team.rank() == 0) {
            for_each_staged([&](const Buffer& block, const Buffer& place) { exchange.copy(place, block); });
        }
        const Buffer batch = is_staged ? datatype::plain_bytes(staging.data(), size) : blocks[first];
        const Task telling = broadcast_intra(exchange, batch, 0);
        co_await telling;
        if (is_staged && team.rank() != 0 && !exchange.has_failed()) {
            for_each_staged([&](const Buffer& block, const Buffer& place) { exchange.copy(block, place); });
        }
    }
}

// Each group in turn gathers at the other's rank 0.
Task allgather_across(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Comm& team = exchange.comm();
    for (int turn = 0; turn < 2; turn++) {
        const bool is_sending = team.is_low_group() == (turn == 0);
        if (is_sending || team.rank() == 0) {
            const Rank root = is_sending ? 0 : this_root;
            const Task gathering = (blocks.is_regular() ? gather : gatherv)(exchange, own, blocks, root);
            co_await gathering;
        }
    }
    const Task telling = broadcast_blocks(exchange, blocks);
    co_await telling;
}

Task allgather_directly(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    const comm::Subgroup circle = exchange.comm().all_ranks();
    const auto fit = blocks.is_regular() ? Exchange::Fit::exact : Exchange::Fit::up_to;
    for (Rank distance = 1; distance < circle.size; distance++) {
        exchange.send(circle.rank_at(distance), own);
        exchange.receive(circle.rank_at(-distance), blocks[circle.rank_at(-distance)], fit);
    }
    exchange.copy(blocks[circle.self], own, fit);
    co_await exchange;
}

// Other MPIs let a rank's data be shorter than its block. Its whole block then travels, as if in place.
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
    const comm::Comm& team = exchange.comm();
    const bool is_direct = team.size() <= few_ranks && team.node_map() == nullptr;
    if (own.size < blocks[team.rank()].size && (blocks.is_regular() || !is_direct)) [[unlikely]] {
        return allgather_padded(exchange, own, blocks);
    }
    if (is_direct) {
        return allgather_directly(exchange, own, blocks);
    }

    Bytes total = 0;
    Bytes largest = 0;
    for (const Buffer& block : blocks.samples()) {
        total += blocks.is_regular() ? block.size * team.size() : block.size;
        largest = std::max(largest, block.size);
    }
    if (total <= std::max(small_total, small_block * team.size())) {
        return allgather_packed(exchange, own, blocks, total);
    }
    if (largest > total / team.size() * worst_skew) {
        return allgather_by_broadcasts(exchange, own, blocks);
    }
    return allgather_in_ring(exchange, own, blocks);
}

Task allgather(Exchange& exchange, const Buffer& own, const Blocks& blocks)
{
    return (exchange.comm().is_inter() ? allgather_across : allgather_intra)(exchange, own, blocks);
}

} // namespace moor::coll
