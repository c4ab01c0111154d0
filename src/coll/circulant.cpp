// Reduce-scatter and allgather on a circulant graph. They generalize recursive halving and Bruck's allgather:
// for any number of ranks p, they take ceil(log2(p)) rounds, and each rank sends p - 1 parts in all.
//
// Each rank works on a range of parts that starts with its own and wraps around. The reduce-scatter halves
// this range in each round, rounding up. The allgather goes through the same ranges in reverse.
#include "coll/algorithms.hpp"

namespace moor::coll {
namespace {

int rounds_for(const comm::Subgroup& subgroup)
{
    return static_cast<int>(std::bit_width(static_cast<unsigned>(subgroup.size - 1)));
}

// The number of parts in the range before this round of the reduce-scatter.
Rank range_before(const comm::Subgroup& subgroup, int round)
{
    return ((subgroup.size - 1) >> round) + 1;
}

// Calls `action(first item, count)` for `parts` parts that start `distance` after this rank's. It makes two
// calls if they wrap around.
template <class Action>
void for_parts(const comm::Subgroup& subgroup, const Partition& partition, Rank distance, Rank parts,
               Action action)
{
    const Rank first = subgroup.index_at(distance);
    const Rank last = std::min(first + parts, subgroup.size);
    action(partition[first], partition[last] - partition[first]);
    if (first + parts > last) {
        action(0, partition[first + parts - last]);
    }
}

} // namespace

Task reduce_scatter_circulant(Exchange& exchange, comm::Subgroup subgroup, Partition partition,
                              Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const auto items = [&layout](const void* origin, Count first, Count count) {
        return layout.buffer(layout.item(origin, first), count);
    };
    const ScratchItems scratch(reduction, operands.output, operands.count);
    const void* ours = operands.input;
    void* const output = operands.output;

    for (int round = 0; round < rounds_for(subgroup); round++) {
        const Rank kept = range_before(subgroup, round + 1);
        const Rank moved = range_before(subgroup, round) - kept;
        void* const theirs = ours == output ? scratch.origin() : output;

        for_parts(subgroup, partition, kept, moved, [&](Count first, Count count) {
            exchange.forward(subgroup.rank_at(kept), items(ours, first, count));
        });
        for_parts(subgroup, partition, 0, moved, [&](Count first, Count count) {
            exchange.receive(subgroup.rank_at(-kept), items(theirs, first, count));
        });
        for_parts(subgroup, partition, moved, kept - moved, [&](Count first, Count count) {
            exchange.copy(items(output, first, count), items(ours, first, count));
        });
        co_await exchange;

        // Use the same operand order whether in place or not. Even for a commutative operator, the order can
        // decide the sign of a zero.
        for_parts(subgroup, partition, 0, moved, [&](Count first, Count count) {
            combine(exchange, reduction, layout.item(theirs, first), layout.item(ours, first),
                    layout.item(output, first), count);
        });
        ours = output;
    }
}

Task allgather_circulant(Exchange& exchange, comm::Subgroup subgroup, Partition partition, void* origin,
                         const datatype::Layout& layout)
{
    for (int round = rounds_for(subgroup) - 1; round >= 0; round--) {
        const Rank known = range_before(subgroup, round + 1);
        const Rank moved = range_before(subgroup, round) - known;

        for_parts(subgroup, partition, 0, moved, [&](Count first, Count count) {
            exchange.forward(subgroup.rank_at(-known), layout.buffer(layout.item(origin, first), count));
        });
        for_parts(subgroup, partition, known, moved, [&](Count first, Count count) {
            exchange.receive(subgroup.rank_at(known), layout.buffer(layout.item(origin, first), count));
        });
        co_await exchange;
    }
}

} // namespace moor::coll
