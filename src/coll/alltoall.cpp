// All-to-all, among all ranks or among neighbours.
#include "coll/steps.hpp"
#include "util/copy.hpp"

namespace moor::coll {
namespace {

using datatype::plain_bytes;

constexpr Bytes largest_relayed_block = 256;

// A leader copies all that its node sends and receives, which pays only while that is little.
constexpr Bytes most_through_a_leader = 512 * KiB;

Exchange::Fit fit_for(const Blocks& blocks)
{
    return blocks.is_regular() ? Exchange::Fit::exact : Exchange::Fit::up_to;
}

// Among many ranks, irregular blocks are often nearly all empty. Among few, an empty message costs little
// and shows up a mismatch.
bool is_worth_a_message(const Blocks& blocks, Rank rank, Rank ranks)
{
    return ranks <= few_ranks || blocks.is_regular() || blocks[rank].size != 0;
}

// Each message is started in the same step at both its ends, so the earliest unfinished step can always
// finish, however small the window.
Task alltoall_directly(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    const comm::Comm& team = exchange.comm();
    const comm::Subgroup circle = {nullptr, std::max(team.size(), team.remote_size()), team.rank()};
    const Exchange::Window window = {exchange, message_window};

    for (Rank distance = team.is_inter() ? 0 : 1; distance < circle.size; distance++) {
        const Rank to = circle.index_at(distance);
        const Rank from = circle.index_at(-distance);
        if (to < team.remote_size() && is_worth_a_message(outgoing, to, circle.size)) {
            exchange.send(exchange.remote(to), outgoing[to]);
        }
        if (from < team.remote_size() && is_worth_a_message(incoming, from, circle.size)) {
            exchange.receive(exchange.remote(from), incoming[from], fit_for(incoming));
        }
        co_await window;
    }
    if (!team.is_inter()) {
        exchange.copy(incoming[circle.self], outgoing[circle.self], fit_for(incoming));
    }
    co_await exchange;
}

// Bruck's algorithm: a block that has to go some distance makes one hop for each bit of that distance.
Task alltoall_by_relays(Exchange& exchange, comm::Subgroup circle, const Blocks& outgoing,
                        const Blocks& incoming)
{
    const Bytes size = incoming[0].size;
    const Scratch by_distance(circle.size * size);
    const Scratch leaving(circle.size / 2 * size);
    const Scratch arriving(circle.size / 2 * size);
    const auto slot = [size](const Scratch& memory, Rank index) {
        return plain_bytes(datatype::displace(memory.data(), index * size), size);
    };

    for (Rank distance = 0; distance < circle.size; distance++) {
        exchange.copy(slot(by_distance, distance), outgoing[circle.index_at(distance)]);
    }
    for (Rank hop = 1; hop < circle.size; hop *= 2) {
        Rank count = 0;
        for (Rank distance = hop; distance < circle.size; distance = (distance + 1) | hop) {
            exchange.copy(slot(leaving, count++), slot(by_distance, distance));
        }
        exchange.forward(circle.rank_at(hop), plain_bytes(leaving.data(), count * size));
        exchange.receive(circle.rank_at(-hop), plain_bytes(arriving.data(), count * size));
        co_await exchange;

        count = 0;
        for (Rank distance = hop; distance < circle.size; distance = (distance + 1) | hop) {
            exchange.copy(slot(by_distance, distance), slot(arriving, count++));
        }
    }
    for (Rank distance = 0; distance < circle.size && !exchange.has_failed(); distance++) {
        exchange.copy(incoming[circle.index_at(-distance)], slot(by_distance, distance));
    }
}

// On a leader, `rows` hold each local rank's blocks, `width` for each node. This swaps every node's square
// of them with that node's leader, and transposes what comes.
Task swap_squares(Exchange& exchange, const comm::NodeMap& nodes, std::byte* rows, Bytes size)
{
    const Rank width = nodes.widest;
    const comm::Subgroup leaders = nodes.circle_of_leaders();
    const Rank row_count = nodes.starts[nodes.own + 1] - nodes.starts[nodes.own];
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
    const Task relaying = alltoall_by_relays(exchange, leaders, blocks, blocks);
    co_await relaying;

    for (Rank row = 0; row < row_count; row++) {
        for (Rank sender = 0; sender < leaders.size * width; sender++) {
            copy_bytes(rows + row * leaders.size * side + sender * size,
                       squares.data() + sender * side + row * size, size);
        }
    }
}

// Every node is padded to the widest, so that the leaders' blocks have one size.
Task alltoall_through_leaders(Exchange& exchange, const comm::NodeMap& nodes, const Blocks& outgoing,
                              const Blocks& incoming)
{
    const comm::Comm& team = exchange.comm();
    const Tree tree = node_tree(team, nodes);
    const Rank width = nodes.widest;
    const Bytes size = incoming[0].size;
    const Cuts cuts = {nullptr, std::ssize(nodes.leaders) * width * size, 1};
    const Scratch rows((tree.last - tree.first) * cuts.total);
    std::fill_n(rows.data(), cuts.total, std::byte{});

    // A subtree on a node starts with its root, so this rank's row is the first.
    const auto for_each_slot = [&](auto action) {
        for (Rank node = 0; node < std::ssize(nodes.leaders); node++) {
            for (Rank position = nodes.starts[node]; position < nodes.starts[node + 1]; position++) {
                const Rank column = node * width + position - nodes.starts[node];
                action(nodes.ranks[position], plain_bytes(rows.data() + column * size, size));
            }
        }
    };
    for_each_slot([&](Rank rank, const Buffer& slot) { exchange.copy(slot, outgoing[rank]); });

    const Task gathering = gather_up(exchange, tree, cuts, rows.data());
    co_await gathering;
    if (!tree.has_parent) {
        const Task swapping = swap_squares(exchange, nodes, rows.data(), size);
        co_await swapping;
    }
    const Task scattering = scatter_down(exchange, tree, cuts, rows.data(), byte_layout());
    co_await scattering;

    if (!exchange.has_failed()) {
        for_each_slot([&](Rank rank, const Buffer& slot) { exchange.copy(incoming[rank], slot); });
    }
}

Task relay(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    const comm::NodeMap* nodes = exchange.comm().node_map();
    const Bytes size = incoming[0].size;
    if (nodes != nullptr &&
        std::ssize(nodes->leaders) * nodes->widest * nodes->widest * size <= most_through_a_leader) {
        return alltoall_through_leaders(exchange, *nodes, outgoing, incoming);
    }
    return alltoall_by_relays(exchange, exchange.comm().all_ranks(), outgoing, incoming);
}

// In a stream of pieces, of which the first short one is the last.
Task swap_block(Exchange& exchange, Rank partner, Buffer block)
{
    const Scratch leaving(std::min(block.size, largest_piece));
    const Scratch arriving(std::min(block.size, largest_piece));
    Bytes sent = largest_piece;

    for (Bytes done = 0; done <= block.size || sent == largest_piece; done += largest_piece) {
        const Bytes size = std::clamp<Bytes>(block.size - done, 0, largest_piece);
        if (size != 0) {
            datatype::pack(block, done, leaving.data(), size);
        }
        if (done <= block.size) {
            exchange.send(partner, plain_bytes(leaving.data(), size));
        }
        if (sent == largest_piece) {
            exchange.receive(partner, plain_bytes(arriving.data(), size), Exchange::Fit::exact, &sent);
        }
        co_await exchange;
        if (size != 0 && !exchange.has_failed()) {
            datatype::unpack(block, done, arriving.data(), size);
        }
    }
}

// In each step, the ranks that add up to it swap their blocks. Blocks of less than a piece leave from a copy,
// so that several steps can be under way; their messages are those that swap_block would send.
Task alltoall_by_swaps(Exchange& exchange, const Blocks& blocks)
{
    const comm::Comm& team = exchange.comm();
    const Exchange::Window window = {exchange, message_window};
    const Scratch copies(largest_piece);
    Bytes used = 0;

    for (Rank step = 0; step < team.size(); step++) {
        const Rank partner = (step + team.size() - team.rank()) % team.size();
        if (partner == team.rank() || !is_worth_a_message(blocks, partner, team.size())) {
            continue;
        }
        const Buffer block = blocks[partner];
        if (used + block.size >= largest_piece) {
            co_await exchange;
            used = 0;
        }
        if (block.size >= largest_piece) {
            const Task swapping = swap_block(exchange, partner, block);
            co_await swapping;
            continue;
        }
        const Buffer copy = plain_bytes(copies.data() + used, block.size);
        used += block.size;
        exchange.copy(copy, block);
        exchange.send(partner, copy);
        exchange.receive(partner, block);
        co_await window;
    }
    co_await exchange;
}

bool is_relayed(const comm::Comm& team, const Blocks& blocks)
{
    return team.size() > few_ranks && !team.is_inter() && blocks.is_regular() &&
           blocks[0].size <= largest_relayed_block;
}

} // namespace

Task alltoall(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming)
{
    if (is_relayed(exchange.comm(), incoming)) {
        return relay(exchange, outgoing, incoming);
    }
    return alltoall_directly(exchange, outgoing, incoming);
}

Task alltoall_in_place(Exchange& exchange, const Blocks& blocks)
{
    if (is_relayed(exchange.comm(), blocks)) {
        return relay(exchange, blocks, blocks);
    }
    return alltoall_by_swaps(exchange, blocks);
}

// All at once: in an arbitrary graph, a window could close on messages that wait for one another.
Task neighbour_alltoall(Exchange& exchange, const Neighbourhood& neighbourhood, const Blocks& outgoing,
                        const Blocks& incoming)
{
    for (Rank edge = 0; edge < std::ssize(neighbourhood.destinations); edge++) {
        if (neighbourhood.destinations[edge] != Neighbourhood::proc_null) {
            exchange.send(neighbourhood.destinations[edge], outgoing[edge]);
        }
    }
    for (Rank turn = 0; turn < std::ssize(neighbourhood.sources); turn++) {
        const Rank edge = neighbourhood.is_cartesian ? turn ^ 1 : turn;
        if (neighbourhood.sources[edge] != Neighbourhood::proc_null) {
            exchange.receive(neighbourhood.sources[edge], incoming[edge], Exchange::Fit::up_to);
        }
    }
    co_await exchange;
}

} // namespace moor::coll
