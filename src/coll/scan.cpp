// Scan and exscan: recursive doubling, or a pipelined chain for long vectors.
#include "coll/algorithms.hpp"

namespace moor::coll {
namespace {

// Each round doubles the number of ranks that a rank's running result covers.
Task scan_recursive_doubling(Exchange& exchange, comm::Subgroup subgroup, Operands piece,
                             const Reduction& reduction, Prefix prefix)
{
    const datatype::Layout& layout = reduction.layout();
    const ScratchItems scratch(reduction, piece.input, piece.count, 2);
    void* const theirs = scratch.origin(0);
    void* const running = prefix == Prefix::inclusive ? piece.output : scratch.origin(1);
    exchange.copy(layout.buffer(running, piece.count), layout.buffer(piece.input, piece.count));

    for (Rank distance = 1; distance < subgroup.size; distance *= 2) {
        if (distance < subgroup.size - subgroup.self) {
            exchange.forward(subgroup.rank_at(distance), layout.buffer(running, piece.count));
        }
        if (distance > subgroup.self) {
            continue;
        }
        const bool is_first_result = prefix == Prefix::exclusive && distance == 1;
        void* const received = is_first_result ? piece.output : theirs;
        exchange.receive(subgroup.rank_at(-distance), layout.buffer(received, piece.count));
        co_await exchange;

        combine(exchange, reduction, received, running, running, piece.count);
        if (prefix == Prefix::exclusive && !is_first_result) {
            combine(exchange, reduction, received, piece.output, piece.output, piece.count);
        }
    }
    co_await exchange;
}

// The leaders run an exclusive scan of their nodes' totals. Each leader then adds that prefix to its own
// operand, and the node runs its own scan.
Task scan_hierarchical(Exchange& exchange, const comm::NodeMap& nodes, Operands piece,
                       const Reduction& reduction, Prefix prefix)
{
    const datatype::Layout& layout = reduction.layout();
    const Tree tree = node_tree(exchange.comm(), nodes);
    const ScratchItems scratch(reduction, piece.input, tree.has_parent ? 0 : piece.count, 2);
    void* const total = scratch.origin(0);
    void* const before = scratch.origin(1);
    const Task reducing = tree_reduce(exchange, tree, {piece.input, total, piece.count}, reduction);
    co_await reducing;

    if (!tree.has_parent) {
        const Task among_leaders = scan_recursive_doubling(
            exchange, nodes.leader_group(), {total, before, piece.count}, reduction, Prefix::exclusive);
        co_await among_leaders;
    }
    const bool follows_others = !tree.has_parent && nodes.own_node != 0;
    if (follows_others) {
        combine(exchange, reduction, before, piece.input, total, piece.count);
        piece.input = total;
    }

    const Task scanning =
        scan_recursive_doubling(exchange, nodes.node_group(exchange.comm().rank()), piece, reduction, prefix);
    co_await scanning;
    if (follows_others && prefix == Prefix::exclusive) {
        exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(before, piece.count));
    }
}

Task scan_piece(Exchange& exchange, Operands piece, const Reduction& reduction, Prefix prefix)
{
    const comm::NodeMap* nodes = node_map_for(exchange.comm(), reduction);
    if (nodes != nullptr && nodes->is_in_order) {
        return scan_hierarchical(exchange, *nodes, piece, reduction, prefix);
    }
    return scan_recursive_doubling(exchange, exchange.comm().all_ranks(), piece, reduction, prefix);
}

// The piece passes from each rank to the next, so each rank sends it only once.
Task scan_chain(Exchange& exchange, Operands piece, const Reduction& reduction, Prefix prefix)
{
    const comm::Comm& comm = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const ScratchItems scratch(reduction, piece.input, piece.count, 2);
    void* const before = scratch.origin(0);
    void* const running = prefix == Prefix::inclusive ? piece.output : scratch.origin(1);

    if (comm.rank() == 0) {
        exchange.copy(layout.buffer(running, piece.count), layout.buffer(piece.input, piece.count));
    } else {
        exchange.receive(comm.rank() - 1, layout.buffer(before, piece.count));
        co_await exchange;
        combine(exchange, reduction, before, piece.input, running, piece.count);
    }
    if (comm.rank() + 1 < comm.size()) {
        exchange.forward(comm.rank() + 1, layout.buffer(running, piece.count));
    }
    if (prefix == Prefix::exclusive && comm.rank() != 0) {
        exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(before, piece.count));
    }
    co_await exchange;
}

Task scan_pipelined(Exchange& exchange, Operands operands, const Reduction& reduction, Prefix prefix,
                    Count full)
{
    const Rank size = exchange.comm().size();
    const Count pieces = (operands.count - 1) / full + 1;
    const bool is_chain_faster = pieces + size < pieces * std::bit_width(static_cast<unsigned>(size - 1));

    for (Count done = 0; done < operands.count; done += full) {
        const Operands piece = part_of(operands, reduction.layout(), done, full);
        const Task scanning = (is_chain_faster ? scan_chain : scan_piece)(exchange, piece, reduction, prefix);
        co_await scanning;
    }
}

} // namespace

Task scan(Exchange& exchange, const Operands& operands, const Reduction& reduction, Prefix prefix)
{
    const Count full = items_in(reduction.layout(), max_piece);
    if (operands.count <= full) {
        return scan_piece(exchange, operands, reduction, prefix);
    }
    return scan_pipelined(exchange, operands, reduction, prefix, full);
}

} // namespace moor::coll
