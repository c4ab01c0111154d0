// Broadcast along a binary tree or a chain, pipelined unless the tree is shallow.
#include "coll/algorithms.hpp"

namespace moor::coll {
namespace {

void forward_to_children(Exchange& exchange, const Tree& tree, const Buffer& data)
{
    for (int child = tree.child_count - 1; child >= 0; child--) {
        exchange.forward(tree.children[child].rank, data);
    }
}

// Each piece is received while the previous one is sent, so noncontiguous data is double-buffered.
Task tree_broadcast_pipelined(Exchange& exchange, Tree tree, Buffer data)
{
    const bool is_staged = !data.is_contiguous() && data.size > next_piece_size(0);
    const Scratch staging(is_staged ? 2 * max_piece : 0);
    bool is_sending = true;
    bool is_receiving = tree.has_parent;

    for (Bytes done = 0, half = 0; is_sending || is_receiving; done += next_piece_size(done), half ^= 1) {
        const Bytes full = next_piece_size(done);
        Buffer piece = {datatype::displace(data.address, done), std::clamp<Bytes>(data.size - done, 0, full),
                        data.layout};
        if (is_staged) {
            piece = datatype::plain_bytes(staging.data() + half * max_piece, piece.size);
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

} // namespace

Task tree_broadcast_whole(Exchange& exchange, Tree tree, Buffer data)
{
    if (tree.has_parent) {
        exchange.receive(tree.parent, data);
        co_await exchange;
    }
    forward_to_children(exchange, tree, data);
    co_await exchange;
}

Task tree_broadcast(Exchange& exchange, Tree tree, Buffer data)
{
    return tree.is_shallow ? tree_broadcast_whole(exchange, tree, data)
                           : tree_broadcast_pipelined(exchange, tree, data);
}

Task broadcast(Exchange& exchange, const Buffer& data, Rank root)
{
    const comm::Comm& comm = exchange.comm();
    return tree_broadcast(exchange, pipeline_tree(comm, root, comm.node_map(), data.size), data);
}

Task broadcast_intra(Exchange& exchange, const Buffer& data, Rank root)
{
    const comm::Comm& comm = exchange.comm();
    return tree_broadcast(exchange, intra_tree(comm, root, comm.node_map()), data);
}

Task exchange_between_groups(Exchange& exchange, const Buffer& ours, const Buffer& theirs)
{
    if (exchange.comm().rank() == 0) {
        exchange.send(in_remote_group(0), ours);
        exchange.receive(in_remote_group(0), theirs);
        co_await exchange;
    }
    const Task broadcasting = broadcast_intra(exchange, theirs, 0);
    co_await broadcasting;
}

} // namespace moor::coll
