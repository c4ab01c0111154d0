// Reduce along a binary tree or a chain, pipelined in pieces.
#include "coll/algorithms.hpp"

namespace moor::coll {
namespace {

// Combines this rank's piece with each child's, nearest child first, and returns the address of the result.
// It overwrites the children's pieces, which are in the arrays from `first_array` on.
const void* combine_children(const Exchange& exchange, const Tree& tree, const Operands& piece,
                             const ScratchItems& received, int first_array, const Reduction& reduction)
{
    const void* sum = piece.input;
    for (int child = 0; child < tree.child_count; child++) {
        void* theirs = received.origin(first_array + child);
        void* out = !tree.has_parent && child == tree.child_count - 1 ? piece.output : theirs;
        if (tree.children[child].first < tree.position) {
            combine(exchange, reduction, theirs, sum, out, piece.count);
        } else {
            combine(exchange, reduction, sum, theirs, out, piece.count);
        }
        sum = out;
    }
    return sum;
}

} // namespace

// The children's pieces are received while the previous result is sent, so the arrays are double-buffered.
Task tree_reduce(Exchange& exchange, Tree tree, Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const auto items_after = [&](Count done) {
        return items_in(layout, tree.is_shallow ? max_piece : next_piece_size(done * layout.size()));
    };
    const int sets = tree.has_parent && operands.count > items_after(0) ? 2 : 1;
    const ScratchItems received(reduction, operands.input,
                                std::min(operands.count, items_after(operands.count)),
                                tree.is_remote_root ? 0 : sets * tree.child_count);
    std::array<Bytes, 4> sent = {};
    unsigned active_children = (1U << tree.child_count) - 1;
    bool is_active = true;

    for (Count done = 0, set = 0; is_active || active_children != 0; set = sets - 1 - set) {
        const Count full = items_after(done);
        const Operands piece = part_of(operands, layout, done, full);
        const int first_array = static_cast<int>(set) * tree.child_count;
        for (int child = 0; child < tree.child_count; child++) {
            if ((active_children >> child & 1) != 0) {
                void* destination = tree.is_remote_root ? piece.output : received.origin(first_array + child);
                exchange.receive(tree.children[child].rank, layout.buffer(destination, piece.count),
                                 Exchange::Fit::exact, &sent[child]);
            }
        }
        co_await exchange;

        for (int child = 0; child < tree.child_count; child++) {
            if (sent[child] < std::max<Bytes>(full * layout.size(), 1)) {
                active_children &= ~(1U << child);
            }
        }
        if (is_active && !tree.is_remote_root) {
            const void* sum = combine_children(exchange, tree, piece, received, first_array, reduction);
            if (tree.has_parent) {
                exchange.forward(tree.parent, layout.buffer(sum, piece.count));
            } else if (tree.child_count == 0) {
                exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(sum, piece.count));
            }
        }
        is_active = is_active && piece.count == full && layout.size() != 0 && !exchange.has_failed();
        done += full;
    }
    co_await exchange;
}

Task reduce(Exchange& exchange, const Operands& operands, const Reduction& reduction, Rank root)
{
    const comm::Comm& comm = exchange.comm();
    const comm::NodeMap* nodes = node_map_for(comm, reduction);
    const Bytes size = operands.count * reduction.layout().size();
    const Tree tree =
        reduction.is_commutative() ? pipeline_tree(comm, root, nodes, size) : comm_tree(comm, root, nodes);
    return tree_reduce(exchange, tree, operands, reduction);
}

} // namespace moor::coll
