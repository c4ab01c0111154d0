// Barrier and allreduce for ranks that take turns on a few CPUs. There every round of an algorithm costs each
// rank a turn, so it is quicker that all report to the first rank, and that it answers them.
#include "coll/steps.hpp"

namespace moor::coll {
namespace {

// Fetches and combines the operands of some ranks, bracketed as recursive doubling would.
Task reduce_stretch(Exchange& exchange, Rank first, Rank last, Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    if (last - first == 1) {
        const Buffer result = layout.buffer(operands.output, operands.count);
        if (first == 0) {
            exchange.copy(result, layout.buffer(operands.input, operands.count));
        } else {
            exchange.receive(first, result);
        }
        co_await exchange;
        co_return;
    }

    const Seating seating(exchange.comm().size());
    const Rank middle = last - first == 2
                            ? first + 1
                            : seating.first_at((seating.seat_of(first) + seating.seat_of(last)) / 2);
    const Task left = reduce_stretch(exchange, first, middle, operands, reduction);
    co_await left;
    const ScratchItems scratch(layout, operands.count);
    const Task right =
        reduce_stretch(exchange, middle, last, {nullptr, scratch.origin(), operands.count}, reduction);
    co_await right;
    combine(exchange, reduction, operands.output, scratch.origin(), operands.output, operands.count);
}

} // namespace

Task barrier_at_first(Exchange& exchange)
{
    const comm::Comm& team = exchange.comm();
    const Buffer nothing;
    if (team.rank() != 0) {
        exchange.send(0, nothing);
        exchange.receive(0, nothing);
        co_await exchange;
        co_return;
    }
    const Exchange::Window window = {exchange, message_window};
    for (Rank rank = 1; rank < team.size(); rank++) {
        exchange.receive(rank, nothing);
        co_await window;
    }
    co_await exchange;
    for (Rank rank = 1; rank < team.size(); rank++) {
        exchange.send(rank, nothing);
        co_await window;
    }
    co_await exchange;
}

Task allreduce_at_first(Exchange& exchange, Operands operands, const Reduction& reduction)
{
    const comm::Comm& team = exchange.comm();
    const Buffer result = reduction.layout().buffer(operands.output, operands.count);
    if (team.rank() != 0) {
        exchange.forward(0, reduction.layout().buffer(operands.input, operands.count));
        exchange.receive(0, result); // in place too: the answer comes only once the operand has been read
        co_await exchange;
        co_return;
    }
    const Task reducing = reduce_stretch(exchange, 0, team.size(), operands, reduction);
    co_await reducing;
    const Exchange::Window window = {exchange, message_window};
    for (Rank rank = 1; rank < team.size(); rank++) {
        exchange.forward(rank, result);
        co_await window;
    }
    co_await exchange;
}

} // namespace moor::coll
