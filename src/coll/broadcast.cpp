// Broadcast and barrier.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

void forward_to_children(Exchange& exchange, const Tree& tree, const Buffer& data)
{
    for (int child = tree.child_count - 1; child >= 0; child--) {
        exchange.forward(tree.branches[child].rank, data);
    }
}

Task broadcast_whole(Exchange& exchange, Tree tree, Buffer data)
{
    if (tree.has_parent) {
        exchange.receive(tree.parent, data);
        co_await exchange;
    }
    forward_to_children(exchange, tree, data);
    co_await exchange;
}

// Each piece arrives while the one before it leaves, so scattered data is staged in two places by turns.
Task broadcast_in_pieces(Exchange& exchange, Tree tree, Buffer data)
{
    const bool is_staged = !data.is_contiguous() && data.size > piece_after(0);
    const Scratch staging(is_staged ? 2 * largest_piece : 0);
    bool is_sending = true;
    bool is_receiving = tree.has_parent;

    for (Bytes done = 0, turn = 0; is_sending || is_receiving; done += piece_after(done), turn ^= 1) {
        const Bytes full = piece_after(done);
        Buffer piece = {datatype::displace(data.address, done), std::clamp<Bytes>(data.size - done, 0, full),
                        data.layout};
        if (is_staged) {
            piece = datatype::plain_bytes(staging.data() + turn * largest_piece, piece.size);
        }

        Bytes sent = 0;
        if (tree.has_parent) {
            exchange.receive(tree.parent, piece, Exchange::Fit::exact, &sent);
        } else if (is_staged && piece.size != 0) {
            datatype::pack(data, done, piece.address, piece.size);
        }
        co_await exchange;
        is_receiving = sent >= full;

        if (is_sending) {
            forward_to_children(exchange, tree, piece);
            is_sending = piece.size == full && !exchange.has_failed();
        }
        if (is_staged && std::min(sent, piece.size) != 0) {
            datatype::unpack(data, done, piece.address, std::min(sent, piece.size));
        }
    }
    co_await exchange;
}

// After the round at each distance, a rank has heard from twice as many. A power of two can pair off for it.
Task disseminate(Exchange& exchange, comm::Subgroup circle)
{
    const Buffer nothing;
    for (Rank distance = 1; distance < circle.size; distance *= 2) {
        if (std::has_single_bit(static_cast<unsigned>(circle.size))) {
            exchange.swap(circle[circle.self ^ distance], nothing, nothing);
        } else {
            exchange.send(circle.rank_at(distance), nothing);
            exchange.receive(circle.rank_at(-distance), nothing);
        }
        co_await exchange;
    }
}

Task barrier_through_leaders(Exchange& exchange)
{
    const comm::Comm& team = exchange.comm();
    const Buffer nothing;
    const Tree tree =
        team.is_inter() ? local_tree(team, 0, team.node_map()) : node_tree(team, *team.node_map());

    const Task arriving = gather_up(exchange, tree, Cuts(), nullptr);
    co_await arriving;
    if (!tree.has_parent && team.is_inter()) {
        exchange.send(in_remote_group(0), nothing);
        exchange.receive(in_remote_group(0), nothing);
        co_await exchange;
    } else if (!tree.has_parent) {
        const Task meeting = disseminate(exchange, team.node_map()->circle_of_leaders());
        co_await meeting;
    }
    const Task leaving = broadcast_whole(exchange, tree, nothing);
    co_await leaving;
}

} // namespace

Task broadcast_down(Exchange& exchange, Tree tree, Buffer data)
{
    return tree.is_shallow ? broadcast_whole(exchange, tree, data)
                           : broadcast_in_pieces(exchange, tree, data);
}

Task broadcast(Exchange& exchange, const Buffer& data, Rank root)
{
    const comm::Comm& team = exchange.comm();
    return broadcast_down(exchange, stream_tree(team, root, team.node_map(), data.size), data);
}

Task broadcast_intra(Exchange& exchange, const Buffer& data, Rank root)
{
    const comm::Comm& team = exchange.comm();
    return broadcast_down(exchange, local_tree(team, root, team.node_map()), data);
}

Task exchange_between_groups(Exchange& exchange, const Buffer& ours, const Buffer& theirs)
{
    if (exchange.comm().rank() == 0) {
        exchange.send(in_remote_group(0), ours);
        exchange.receive(in_remote_group(0), theirs);
        co_await exchange;
    }
    const Task telling = broadcast_intra(exchange, theirs, 0);
    co_await telling;
}

Task barrier(Exchange& exchange)
{
    const comm::Comm& team = exchange.comm();
    if (team.is_inter() || team.node_map() != nullptr) {
        return barrier_through_leaders(exchange);
    }
    return exchange.takes_turns() ? barrier_at_first(exchange) : disseminate(exchange, team.all_ranks());
}

} // namespace moor::coll
