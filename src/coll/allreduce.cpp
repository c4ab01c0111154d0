// Allreduce.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

constexpr Bytes largest_doubled = 32 * KiB;

// Recursive doubling. Both ranks of a pair compute the same expression, in the order of the ranks, so they
// get the same bits. The ranks beyond a power of two are paired off first, and told the result last.
Task allreduce_by_doubling(Exchange& exchange, comm::Subgroup circle, Operands operands,
                           const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const Seating seating(circle.size);
    const bool is_paired = circle.self < 2 * seating.pairs;
    const Buffer result = layout.buffer(operands.output, operands.count);

    if (is_paired && circle.self % 2 == 0) {
        exchange.forward(circle.rank_at(1), layout.buffer(operands.input, operands.count));
        co_await exchange;
        exchange.receive(circle.rank_at(1), result);
        co_await exchange;
        co_return;
    }

    const ScratchItems scratch(layout, operands.count);
    const void* const theirs = scratch.origin();
    const void* ours = operands.input;
    if (is_paired) {
        exchange.receive(circle.rank_at(-1), layout.buffer(theirs, operands.count));
        co_await exchange;
        combine(exchange, reduction, theirs, ours, operands.output, operands.count);
        ours = operands.output;
    }

    const Rank seat = seating.seat_of(circle.self);
    for (Rank bit = 1; bit < seating.seats; bit *= 2) {
        const Rank other = seat ^ bit;
        const Rank partner = circle[seating.last_at(other)];
        exchange.swap(partner, layout.buffer(ours, operands.count), layout.buffer(theirs, operands.count));
        co_await exchange;
        combine(exchange, reduction, other < seat ? theirs : ours, other < seat ? ours : theirs,
                operands.output, operands.count);
        ours = operands.output;
    }

    if (is_paired) {
        exchange.forward(circle.rank_at(-1), result);
        co_await exchange;
    } else if (circle.size == 1) {
        exchange.copy(result, layout.buffer(ours, operands.count));
    }
}

[[gnu::always_inline]] inline Task allreduce_short(Exchange& exchange, const comm::Subgroup& circle,
                                                   const Operands& operands, const Reduction& reduction)
{
    if (circle.members == nullptr && exchange.takes_turns()) [[unlikely]] {
        return allreduce_at_first(exchange, operands, reduction);
    }
    return allreduce_by_doubling(exchange, circle, operands, reduction);
}

// Starts the algorithm for long vectors with the messages of the one for short vectors, so that ranks which
// disagree on the length find out, rather than wait for one another. Each byte of a size and of its
// complement is the largest only if all sizes are equal. The odd byte tells it from a short vector of
// numbers.
Task compare_sizes(Exchange& exchange, comm::Subgroup circle, Bytes size)
{
    const Reduction largest(datatype::Operation::max, byte_layout());
    const std::array<Bytes, 3> own = {size, ~size, 0};
    std::array<Bytes, 3> found = {};
    const Operands operands = {own.data(), found.data(), 2 * sizeof size + 1};
    const Task comparing = allreduce_short(exchange, circle, operands, largest);
    co_await comparing;

    if (exchange.has_failed() || found != own) {
        exchange.forget_mismatch();
        exchange.record_mismatch({Mismatch::unknown, 0, size});
    }
}

Task allreduce_long(Exchange& exchange, comm::Subgroup circle, Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const Task comparing = compare_sizes(exchange, circle, operands.count * layout.size());
    co_await comparing;
    if (exchange.has_failed()) {
        co_return;
    }

    if (!reduction.is_commutative()) {
        const Tree tree = circle_tree(circle);
        const Task reducing = reduce_up(exchange, tree, operands, reduction);
        co_await reducing;
        const Task telling = broadcast_down(exchange, tree, layout.buffer(operands.output, operands.count));
        co_await telling;
        co_return;
    }

    const Count full = items_in(layout, segment_for(circle.size));
    for (Count done = 0; done < operands.count; done += full) {
        const Operands segment = part_of(operands, layout, done, full);
        const Cuts cuts = {nullptr, segment.count, circle.size};
        const Task reducing = reduce_parts(exchange, circle, cuts, segment, reduction);
        co_await reducing;
        const Task spreading = spread_parts(exchange, circle, cuts, segment.output, layout);
        co_await spreading;
    }
}

[[gnu::always_inline]] inline Task allreduce_in(Exchange& exchange, const comm::Subgroup& circle,
                                                const Operands& operands, const Reduction& reduction)
{
    const Bytes size = operands.count * reduction.layout().size();
    if (size <= largest_doubled) [[likely]] {
        return allreduce_short(exchange, circle, operands, reduction);
    }
    if (circle.size == 1) {
        return reduce_up(exchange, circle_tree(circle), operands, reduction);
    }
    return allreduce_long(exchange, circle, operands, reduction);
}

Task allreduce_through_leaders(Exchange& exchange, const comm::NodeMap& nodes, Operands operands,
                               const Reduction& reduction)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task reducing = reduce_up(exchange, tree, operands, reduction);
    co_await reducing;
    if (!tree.has_parent) {
        const Operands in_place = {operands.output, operands.output, operands.count};
        const Task meeting = allreduce_in(exchange, nodes.circle_of_leaders(), in_place, reduction);
        co_await meeting;
    }
    const Task telling =
        broadcast_down(exchange, tree, reduction.layout().buffer(operands.output, operands.count));
    co_await telling;
}

// Each group in turn reduces to the other's rank 0.
Task allreduce_across(Exchange& exchange, Operands operands, const Reduction& reduction)
{
    const comm::Comm& team = exchange.comm();
    for (int turn = 0; turn < 2; turn++) {
        const bool is_sending = team.is_low_group() == (turn == 0);
        if (is_sending || team.rank() == 0) {
            const Task reducing = reduce(exchange, operands, reduction, is_sending ? 0 : this_root);
            co_await reducing;
        }
    }
    const Task telling =
        broadcast_intra(exchange, reduction.layout().buffer(operands.output, operands.count), 0);
    co_await telling;
}

} // namespace

Task allreduce(Exchange& exchange, const Operands& operands, const Reduction& reduction)
{
    const comm::Comm& team = exchange.comm();
    if (team.is_inter()) [[unlikely]] {
        return allreduce_across(exchange, operands, reduction);
    }
    if (const comm::NodeMap* nodes = nodes_for(team, reduction)) {
        return allreduce_through_leaders(exchange, *nodes, operands, reduction);
    }
    return allreduce_in(exchange, team.all_ranks(), operands, reduction);
}

} // namespace moor::coll
