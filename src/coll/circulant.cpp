// Reduce-scatter and allgather in the fewest rounds and with the least data, for any number of ranks.
//
// Each rank works on a window of parts that starts with its own and wraps round. Reducing halves the window
// in each round, rounding up; spreading goes through the same windows backwards.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

int rounds_for(const comm::Subgroup& circle)
{
    return static_cast<int>(std::bit_width(static_cast<unsigned>(circle.size - 1)));
}

// How many parts the window has before this round of reducing.
Rank window_before(const comm::Subgroup& circle, int round)
{
    return ((circle.size - 1) >> round) + 1;
}

// Calls `action(first item, count)` for some parts that start `distance` after this rank's: twice if they
// wrap round.
template <class Action>
void for_parts(const comm::Subgroup& circle, const Cuts& cuts, Rank distance, Rank parts, Action action)
{
    const Rank first = circle.index_at(distance);
    const Rank last = std::min(first + parts, circle.size);
    action(cuts[first], cuts[last] - cuts[first]);
    if (first + parts > last) {
        action(0, cuts[first + parts - last]);
    }
}

} // namespace

Task reduce_parts(Exchange& exchange, comm::Subgroup circle, Cuts cuts, Operands operands,
                  const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const auto items = [&layout](const void* origin, Count first, Count count) {
        return layout.buffer(layout.item(origin, first), count);
    };
    const ScratchItems scratch(layout, operands.count);
    const void* ours = operands.input;
    void* const output = operands.output;

    for (int round = 0; round < rounds_for(circle); round++) {
        const Rank kept = window_before(circle, round + 1);
        const Rank moved = window_before(circle, round) - kept;
        void* const theirs = ours == output ? scratch.origin() : output;

        for_parts(circle, cuts, kept, moved, [&](Count first, Count count) {
            exchange.forward(circle.rank_at(kept), items(ours, first, count));
        });
        for_parts(circle, cuts, 0, moved, [&](Count first, Count count) {
            exchange.receive(circle.rank_at(-kept), items(theirs, first, count));
        });
        for_parts(circle, cuts, moved, kept - moved, [&](Count first, Count count) {
            exchange.copy(items(output, first, count), items(ours, first, count));
        });
        co_await exchange;

        // The same order in place or not, since even a commutative operator can tell zeros' signs apart.
        for_parts(circle, cuts, 0, moved, [&](Count first, Count count) {
            combine(exchange, reduction, layout.item(theirs, first), layout.item(ours, first),
                    layout.item(output, first), count);
        });
        ours = output;
    }
}

Task spread_parts(Exchange& exchange, comm::Subgroup circle, Cuts cuts, void* origin,
                  const datatype::Layout& layout)
{
    for (int round = rounds_for(circle) - 1; round >= 0; round--) {
        const Rank known = window_before(circle, round + 1);
        const Rank moved = window_before(circle, round) - known;

        for_parts(circle, cuts, 0, moved, [&](Count first, Count count) {
            exchange.forward(circle.rank_at(-known), layout.buffer(layout.item(origin, first), count));
        });
        for_parts(circle, cuts, known, moved, [&](Count first, Count count) {
            exchange.receive(circle.rank_at(known), layout.buffer(layout.item(origin, first), count));
        });
        co_await exchange;
    }
}

} // namespace moor::coll
