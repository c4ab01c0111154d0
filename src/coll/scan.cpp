// The scans.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

// Each rank's running result covers twice as many ranks after each round.
Task scan_by_doubling(Exchange& exchange, comm::Subgroup circle, Operands piece, const Reduction& reduction,
                      Prefix prefix)
{
    const datatype::Layout& layout = reduction.layout();
    const ScratchItems scratch(layout, piece.count, 2);
    void* const theirs = scratch.origin(0);
    void* const running = prefix == Prefix::inclusive ? piece.output : scratch.origin(1);
    exchange.copy(layout.buffer(running, piece.count), layout.buffer(piece.input, piece.count));

    for (Rank distance = 1; distance < circle.size; distance *= 2) {
        if (distance < circle.size - circle.self) {
            exchange.forward(circle.rank_at(distance), layout.buffer(running, piece.count));
        }
        if (distance > circle.self) {
            continue;
        }
        const bool is_first_result = prefix == Prefix::exclusive && distance == 1;
        void* const arrival = is_first_result ? piece.output : theirs;
        exchange.receive(circle.rank_at(-distance), layout.buffer(arrival, piece.count));
        co_await exchange;

        combine(exchange, reduction, arrival, running, running, piece.count);
        if (prefix == Prefix::exclusive && !is_first_result) {
            combine(exchange, reduction, arrival, piece.output, piece.output, piece.count);
        }
    }
    co_await exchange;
}

// The leaders scan their nodes' totals. Each then starts its node's scan from all that came before.
Task scan_through_leaders(Exchange& exchange, const comm::NodeMap& nodes, Operands piece,
                          const Reduction& reduction, Prefix prefix)
{
    const datatype::Layout& layout = reduction.layout();
    const Tree tree = node_tree(exchange.comm(), nodes);
    const ScratchItems scratch(layout, tree.has_parent ? 0 : piece.count, 2);
    void* const total = scratch.origin(0);
    void* const before = scratch.origin(1);
    const Task reducing = reduce_up(exchange, tree, {piece.input, total, piece.count}, reduction);
    co_await reducing;

    if (!tree.has_parent) {
        const Task meeting = scan_by_doubling(exchange, nodes.circle_of_leaders(),
                                              {total, before, piece.count}, reduction, Prefix::exclusive);
        co_await meeting;
    }
    const bool follows_others = !tree.has_parent && nodes.own != 0;
    if (follows_others) {
        combine(exchange, reduction, before, piece.input, total, piece.count);
        piece.input = total;
    }

    const Task scanning =
        scan_by_doubling(exchange, nodes.circle_on_node(exchange.comm().rank()), piece, reduction, prefix);
    co_await scanning;
    if (follows_others && prefix == Prefix::exclusive) {
        exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(before, piece.count));
    }
}

Task scan_piece(Exchange& exchange, Operands piece, const Reduction& reduction, Prefix prefix)
{
    const comm::NodeMap* nodes = nodes_for(exchange.comm(), reduction);
    if (nodes != nullptr && nodes->is_in_order) {
        return scan_through_leaders(exchange, *nodes, piece, reduction, prefix);
    }
    return scan_by_doubling(exchange, exchange.comm().all_ranks(), piece, reduction, prefix);
}

// The piece passes from rank to rank, so each sends it once.
Task scan_in_chain(Exchange& exchange, Operands piece, const Reduction& reduction, Prefix prefix)
{
    const comm::Comm& team = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const ScratchItems scratch(layout, piece.count, 2);
    void* const before = scratch.origin(0);
    void* const running = prefix == Prefix::inclusive ? piece.output : scratch.origin(1);

    if (team.rank() == 0) {
        exchange.copy(layout.buffer(running, piece.count), layout.buffer(piece.input, piece.count));
    } else {
        exchange.receive(team.rank() - 1, layout.buffer(before, piece.count));
        co_await exchange;
        combine(exchange, reduction, before, piece.input, running, piece.count);
    }
    if (team.rank() + 1 < team.size()) {
        exchange.forward(team.rank() + 1, layout.buffer(running, piece.count));
    }
    if (prefix == Prefix::exclusive && team.rank() != 0) {
        exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(before, piece.count));
    }
    co_await exchange;
}

Task scan_in_pieces(Exchange& exchange, Operands operands, const Reduction& reduction, Prefix prefix,
                    Count full)
{
    const Rank size = exchange.comm().size();
    const Count pieces = (operands.count - 1) / full + 1;
    const bool is_chain_faster = pieces + size < pieces * std::bit_width(static_cast<unsigned>(size - 1));

    for (Count done = 0; done < operands.count; done += full) {
        const Operands piece = part_of(operands, reduction.layout(), done, full);
        const Task scanning =
            (is_chain_faster ? scan_in_chain : scan_piece)(exchange, piece, reduction, prefix);
        co_await scanning;
    }
}

} // namespace

Task scan(Exchange& exchange, const Operands& operands, const Reduction& reduction, Prefix prefix)
{
    const Count full = items_in(reduction.layout(), largest_piece);
    if (operands.count <= full) {
        return scan_piece(exchange, operands, reduction, prefix);
    }
    return scan_in_pieces(exchange, operands, reduction, prefix, full);
}

} // namespace moor::coll
