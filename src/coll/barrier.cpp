// Barrier: the dissemination algorithm, among the nodes' leaders if ranks share nodes.
#include "coll/algorithms.hpp"

#include <bit>

namespace moor::coll {
namespace {

// Each round doubles the number of ranks that a rank has heard from. If the size is a power of two, the ranks
// pair up as in recursive doubling, which lets them use Exchange::sendrecv.
Task barrier_dissemination(Exchange& exchange, comm::Subgroup subgroup)
{
    const Buffer nothing;
    for (Rank distance = 1; distance < subgroup.size; distance *= 2) {
        if (std::has_single_bit(static_cast<unsigned>(subgroup.size))) {
            exchange.sendrecv(subgroup[subgroup.self ^ distance], nothing, nothing);
        } else {
            exchange.send(subgroup.rank_at(distance), nothing);
            exchange.receive(subgroup.rank_at(-distance), nothing);
        }
        co_await exchange;
    }
}

// The ranks report to their leader, the leaders synchronize, and each leader releases its ranks. On an
// intercommunicator, each group's rank 0 is its only leader.
Task barrier_hierarchical(Exchange& exchange)
{
    const comm::Comm& comm = exchange.comm();
    const Buffer nothing;
    const Tree tree =
        comm.is_inter() ? intra_tree(comm, 0, comm.node_map()) : node_tree(comm, *comm.node_map());

    const Task arriving = tree_gather(exchange, tree, Partition(), nullptr);
    co_await arriving;
    if (!tree.has_parent && comm.is_inter()) {
        exchange.send(in_remote_group(0), nothing);
        exchange.receive(in_remote_group(0), nothing);
        co_await exchange;
    } else if (!tree.has_parent) {
        const Task among_leaders = barrier_dissemination(exchange, comm.node_map()->leader_group());
        co_await among_leaders;
    }
    const Task releasing = tree_broadcast_whole(exchange, tree, nothing);
    co_await releasing;
}

} // namespace

Task barrier(Exchange& exchange)
{
    const comm::Comm& comm = exchange.comm();
    if (comm.is_inter() || comm.node_map() != nullptr) {
        return barrier_hierarchical(exchange);
    }
    return exchange.is_oversubscribed() ? barrier_linear(exchange)
                                        : barrier_dissemination(exchange, comm.all_ranks());
}

} // namespace moor::coll
