// All-to-all: Bruck's algorithm for small blocks among many ranks, and pairwise exchange otherwise.
#include "coll/algorithms.hpp"
#include "coll/host_blocks.hpp"
#include "util/copy.hpp"

namespace moor::coll {
namespace {

using datatype::plain_bytes;

constexpr Bytes max_bruck_block = 256;

// A leader copies everything that its node sends and receives, which is worthwhile only for small totals.
constexpr Bytes max_bytes_per_leader = 512 * KiB;

Exchange::Fit fit_for(const Blocks& blocks)
{
    return blocks.is_regular() ? Exchange::Fit::exact : Exchange::Fit::up_to;
}

// Among many ranks, most irregular blocks are often empty, so they are skipped. Among few ranks, an empty
// message is cheap and detects a mismatch.
bool needs_message(const Blocks& blocks, Rank rank, Rank ranks)
{
    return ranks <= few_ranks || blocks.is_regular() || blocks[rank].size != 0;
}

// Both ends start a message in the same round. The earliest unfinished round can therefore always finish,
// however few messages the throttle allows.
Task alltoall_pairwise(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    const comm::Comm& comm = exchange.comm();
    const comm::Subgroup subgroup = {nullptr, std::max(comm.size(), comm.remote_size()), comm.rank()};
    const Exchange::Throttle throttle = {exchange, max_outstanding};

    for (Rank distance = comm.is_inter() ? 0 : 1; distance < subgroup.size; distance++) {
        const Rank to = subgroup.index_at(distance);
        const Rank from = subgroup.index_at(-distance);
        if (to < comm.remote_size() && needs_message(outgoing, to, subgroup.size)) {
            exchange.send(exchange.remote(to), outgoing[to]);
        }
        if (from < comm.remote_size() && needs_message(incoming, from, subgroup.size)) {
            exchange.receive(exchange.remote(from), incoming[from], fit_for(incoming));
        }
        co_await throttle;
    }
    if (!comm.is_inter()) {
        exchange.copy(incoming[subgroup.self], outgoing[subgroup.self], fit_for(incoming));
    }
    co_await exchange;
}

// A block makes one hop for each set bit of the distance to its destination.
Task alltoall_bruck(Exchange& exchange, comm::Subgroup subgroup, const Blocks& outgoing,
                    const Blocks& incoming)
{
    const Bytes size = incoming[0].size;
    const Scratch by_distance(subgroup.size * size);
    const Scratch send_buffer(subgroup.size / 2 * size);
    const Scratch receive_buffer(subgroup.size / 2 * size);
    const auto slot = [size](const Scratch& memory, Rank index) {
        return plain_bytes(datatype::displace(memory.data(), index * size), size);
    };

    for (Rank distance = 0; distance < subgroup.size; distance++) {
        exchange.copy(slot(by_distance, distance), outgoing[subgroup.index_at(distance)]);
    }
    for (Rank hop = 1; hop < subgroup.size; hop *= 2) {
        Rank count = 0;
        for (Rank distance = hop; distance < subgroup.size; distance = (distance + 1) | hop) {
            exchange.copy(slot(send_buffer, count++), slot(by_distance, distance));
        }
        exchange.forward(subgroup.rank_at(hop), plain_bytes(send_buffer.data(), count * size));
        exchange.receive(subgroup.rank_at(-hop), plain_bytes(receive_buffer.data(), count * size));
        co_await exchange;

        count = 0;
        for (Rank distance = hop; distance < subgroup.size; distance = (distance + 1) | hop) {
            exchange.copy(slot(by_distance, distance), slot(receive_buffer, count++));
        }
    }
    for (Rank distance = 0; distance < subgroup.size && !exchange.has_failed(); distance++) {
        exchange.copy(incoming[subgroup.index_at(-distance)], slot(by_distance, distance));
    }
}

// Runs on a leader. `rows` has one row for each rank of the node, with `width` blocks for each node. The
// blocks for one node form a square. The leaders exchange these squares, and transpose the ones they receive.
Task exchange_squares(Exchange& exchange, const comm::NodeMap& nodes, std::byte* rows, Bytes size)
{
    const Rank width = nodes.max_node_size;
    const comm::Subgroup leaders = nodes.leader_group();
    const Rank row_count = nodes.starts[nodes.own_node + 1] - nodes.starts[nodes.own_node];
    const Bytes side = width * size;
    const Scratch squares(leaders.size * width * side);
    std::fill_n(squares.data(), leaders.size * width * side, std::byte{});
    for (Rank row = 0; row < row_count; row++) {
        for (Rank node = 0; node < leaders.size; node++) {
            copy_bytes(squares.data() + (node * width + row) * side,
                       rows + (row * leaders.size + node) * side, side);
        }
    }

    const Blocks blocks(plain_bytes(squares.data(), width * side), width * side);
    const Task exchanging = alltoall_bruck(exchange, leaders, blocks, blocks);
    co_await exchanging;

    for (Rank row = 0; row < row_count; row++) {
        for (Rank sender = 0; sender < leaders.size * width; sender++) {
            copy_bytes(rows + row * leaders.size * side + sender * size,
                       squares.data() + sender * side + row * size, size);
        }
    }
}

// Gathers at each node's leader, runs Bruck's algorithm among the leaders, and scatters within each node.
// Every node is padded to the largest node's size, so that the leaders' blocks are regular.
Task alltoall_hierarchical(Exchange& exchange, const comm::NodeMap& nodes, const Blocks& outgoing,
                           const Blocks& incoming)
{
    const comm::Comm& comm = exchange.comm();
    const Tree tree = node_tree(comm, nodes);
    const Rank width = nodes.max_node_size;
    const Bytes size = incoming[0].size;
    const Partition partition = {nullptr, std::ssize(nodes.leaders) * width * size, 1};
    const Scratch rows((tree.last - tree.first) * partition.total);
    std::fill_n(rows.data(), partition.total, std::byte{});

    // Within a node, a subtree starts with its root, so this rank's row comes first.
    const auto for_each_slot = [&](auto action) {
        for (Rank node = 0; node < std::ssize(nodes.leaders); node++) {
            for (Rank position = nodes.starts[node]; position < nodes.starts[node + 1]; position++) {
                const Rank column = node * width + position - nodes.starts[node];
                action(nodes.ranks[position], plain_bytes(rows.data() + column * size, size));
            }
        }
    };
    for_each_slot([&](Rank rank, const Buffer& slot) { exchange.copy(slot, outgoing[rank]); });

    const Task gathering = tree_gather(exchange, tree, partition, rows.data());
    co_await gathering;
    if (!tree.has_parent) {
        const Task exchanging = exchange_squares(exchange, nodes, rows.data(), size);
        co_await exchanging;
    }
    const Task scattering = tree_scatter(exchange, tree, partition, rows.data(), byte_layout());
    co_await scattering;

    if (!exchange.has_failed()) {
        for_each_slot([&](Rank rank, const Buffer& slot) { exchange.copy(incoming[rank], slot); });
    }
}

Task alltoall_small(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    const comm::NodeMap* nodes = exchange.comm().node_map();
    const Bytes size = incoming[0].size;
    if (nodes != nullptr && std::ssize(nodes->leaders) * nodes->max_node_size * nodes->max_node_size * size <=
                                max_bytes_per_leader) {
        return alltoall_hierarchical(exchange, *nodes, outgoing, incoming);
    }
    return alltoall_bruck(exchange, exchange.comm().all_ranks(), outgoing, incoming);
}

// Exchanges a block in place, piece by piece. The first short piece is the last.
Task sendrecv_replace(Exchange& exchange, Rank partner, Buffer block)
{
    const Scratch send_buffer(std::min(block.size, max_piece));
    const Scratch receive_buffer(std::min(block.size, max_piece));
    Bytes sent = max_piece;

    for (Bytes done = 0; done <= block.size || sent == max_piece; done += max_piece) {
        const Bytes size = std::clamp<Bytes>(block.size - done, 0, max_piece);
        if (size != 0) {
            datatype::pack(block, done, send_buffer.data(), size);
        }
        if (done <= block.size) {
            exchange.send(partner, plain_bytes(send_buffer.data(), size));
        }
        if (sent == max_piece) {
            exchange.receive(partner, plain_bytes(receive_buffer.data(), size), Exchange::Fit::exact, &sent);
        }
        co_await exchange;
        if (size != 0 && !exchange.has_failed()) {
            datatype::unpack(block, done, receive_buffer.data(), size);
        }
    }
}

// In round r, two ranks exchange blocks if their sum is r, modulo the size. A block smaller than a piece is
// sent from a copy, so that several rounds can overlap. It makes the same messages as sendrecv_replace.
Task alltoall_pairwise_in_place(Exchange& exchange, const Blocks& blocks)
{
    const comm::Comm& comm = exchange.comm();
    const Exchange::Throttle throttle = {exchange, max_outstanding};
    const Scratch copies(max_piece);
    Bytes used = 0;

    for (Rank round = 0; round < comm.size(); round++) {
        const Rank partner = (round + comm.size() - comm.rank()) % comm.size();
        if (partner == comm.rank() || !needs_message(blocks, partner, comm.size())) {
            continue;
        }
        const Buffer block = blocks[partner];
        if (used + block.size >= max_piece) {
            co_await exchange;
            used = 0;
        }
        if (block.size >= max_piece) {
            const Task exchanging = sendrecv_replace(exchange, partner, block);
            co_await exchanging;
            continue;
        }
        const Buffer copy = plain_bytes(copies.data() + used, block.size);
        used += block.size;
        exchange.copy(copy, block);
        exchange.send(partner, copy);
        exchange.receive(partner, block);
        co_await throttle;
    }
    co_await exchange;
}

bool uses_bruck(const comm::Comm& comm, const Blocks& blocks)
{
    return comm.size() > few_ranks && !comm.is_inter() && blocks.is_regular() &&
           blocks[0].size <= max_bruck_block;
}

} // namespace

Task alltoall(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    if (are_small_on_device(outgoing)) [[unlikely]] {
        return with_host_blocks(exchange, outgoing, BlockUse::read,
                                [&](const Blocks& copies) { return alltoall(exchange, copies, incoming); });
    }
    if (are_small_on_device(incoming)) [[unlikely]] {
        return with_host_blocks(exchange, incoming, BlockUse::overwrite,
                                [&](const Blocks& copies) { return alltoall(exchange, outgoing, copies); });
    }
    if (uses_bruck(exchange.comm(), incoming)) {
        return alltoall_small(exchange, outgoing, incoming);
    }
    return alltoall_pairwise(exchange, outgoing, incoming);
}

Task alltoall_in_place(Exchange& exchange, const Blocks& blocks)
{
    if (are_small_on_device(blocks)) [[unlikely]] {
        return with_host_blocks(exchange, blocks, BlockUse::update,
                                [&](const Blocks& copies) { return alltoall_in_place(exchange, copies); });
    }
    if (uses_bruck(exchange.comm(), blocks)) {
        return alltoall_small(exchange, blocks, blocks);
    }
    return alltoall_pairwise_in_place(exchange, blocks);
}

} // namespace moor::coll
