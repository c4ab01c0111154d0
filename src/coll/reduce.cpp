// Reduce.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

// Puts a piece from each child beside this rank's own, nearest first, and gives where the result is.
// It overwrites the children's pieces, which are in the arrays from `first_array` on.
const void* fold_children(const Exchange& exchange, const Tree& tree, const Operands& piece,
                          const ScratchItems& arrivals, int first_array, const Reduction& reduction)
{
    const void* sum = piece.input;
    for (int child = 0; child < tree.child_count; child++) {
        void* theirs = arrivals.origin(first_array + child);
        void* out = !tree.has_parent && child == tree.child_count - 1 ? piece.output : theirs;
        if (tree.branches[child].first < tree.position) {
            combine(exchange, reduction, theirs, sum, out, piece.count);
        } else {
            combine(exchange, reduction, sum, theirs, out, piece.count);
        }
        sum = out;
    }
    return sum;
}

} // namespace

// The children's pieces arrive while the last result leaves, so there are two sets of arrays, used by turns.
Task reduce_up(Exchange& exchange, Tree tree, Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const auto items_after = [&](Count done) {
        return items_in(layout, tree.is_shallow ? largest_piece : piece_after(done * layout.size()));
    };
    const int sets = tree.has_parent && operands.count > items_after(0) ? 2 : 1;
    const ScratchItems arrivals(layout, std::min(operands.count, items_after(operands.count)),
                                tree.is_outside ? 0 : sets * tree.child_count);
    std::array<Bytes, 4> sent = {};
    unsigned open_children = (1U << tree.child_count) - 1;
    bool is_open = true;

    for (Count done = 0, set = 0; is_open || open_children != 0; set = sets - 1 - set) {
        const Count full = items_after(done);
        const Operands piece = part_of(operands, layout, done, full);
        const int first_array = static_cast<int>(set) * tree.child_count;
        for (int child = 0; child < tree.child_count; child++) {
            if ((open_children >> child & 1) != 0) {
                void* place = tree.is_outside ? piece.output : arrivals.origin(first_array + child);
                exchange.receive(tree.branches[child].rank, layout.buffer(place, piece.count),
                                 Exchange::Fit::exact, &sent[child]);
            }
        }
        co_await exchange;

        for (int child = 0; child < tree.child_count; child++) {
            if (sent[child] < std::max<Bytes>(full * layout.size(), 1)) {
                open_children &= ~(1U << child);
            }
        }
        if (is_open && !tree.is_outside) {
            const void* sum = fold_children(exchange, tree, piece, arrivals, first_array, reduction);
            if (tree.has_parent) {
                exchange.forward(tree.parent, layout.buffer(sum, piece.count));
            } else if (tree.child_count == 0) {
                exchange.copy(layout.buffer(piece.output, piece.count), layout.buffer(sum, piece.count));
            }
        }
        is_open = is_open && piece.count == full && layout.size() != 0 && !exchange.has_failed();
        done += full;
    }
    co_await exchange;
}

Task reduce(Exchange& exchange, const Operands& operands, const Reduction& reduction, Rank root)
{
    const comm::Comm& team = exchange.comm();
    const comm::NodeMap* nodes = nodes_for(team, reduction);
    const Bytes size = operands.count * reduction.layout().size();
    const Tree tree =
        reduction.is_commutative() ? stream_tree(team, root, nodes, size) : team_tree(team, root, nodes);
    return reduce_up(exchange, tree, operands, reduction);
}

} // namespace moor::coll
