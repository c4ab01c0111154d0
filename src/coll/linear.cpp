// Linear barrier and allreduce, for ranks that oversubscribe a few CPUs. There, each round of an algorithm
// has to schedule every rank once. It is faster for all ranks to send to rank 0, and for rank 0 to reply.
#include "coll/algorithms.hpp"

namespace moor::coll {
namespace {

// Receives and combines the operands of a range of ranks, associated as in recursive doubling.
Task reduce_range(Exchange& exchange, Rank first, Rank last, Operands operands, const Reduction& reduction)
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

    const Pow2Fold fold(exchange.comm().size());
    const Rank middle = last - first == 2
                            ? first + 1
                            : fold.first_rank((fold.folded_rank(first) + fold.folded_rank(last)) / 2);
    const Task left = reduce_range(exchange, first, middle, operands, reduction);
    co_await left;
    const ScratchItems scratch(layout, operands.count);
    const Task right =
        reduce_range(exchange, middle, last, {nullptr, scratch.origin(), operands.count}, reduction);
    co_await right;
    combine(exchange, reduction, operands.output, scratch.origin(), operands.output, operands.count);
}

} // namespace

Task barrier_linear(Exchange& exchange)
{
    const comm::Comm& comm = exchange.comm();
    const Buffer nothing;
    if (comm.rank() != 0) {
        exchange.send(0, nothing);
        exchange.receive(0, nothing);
        co_await exchange;
        co_return;
    }
    const Exchange::Throttle throttle = {exchange, max_outstanding};
    for (Rank rank = 1; rank < comm.size(); rank++) {
        exchange.receive(rank, nothing);
        co_await throttle;
    }
    co_await exchange;
    for (Rank rank = 1; rank < comm.size(); rank++) {
        exchange.send(rank, nothing);
        co_await throttle;
    }
    co_await exchange;
}

Task allreduce_linear(Exchange& exchange, Operands operands, const Reduction& reduction)
{
    const comm::Comm& comm = exchange.comm();
    const Buffer result = reduction.layout().buffer(operands.output, operands.count);
    if (comm.rank() != 0) {
        exchange.forward(0, reduction.layout().buffer(operands.input, operands.count));
        exchange.receive(0, result); // safe in place: the reply comes after the operand was read
        co_await exchange;
        co_return;
    }
    const Task reducing = reduce_range(exchange, 0, comm.size(), operands, reduction);
    co_await reducing;
    const Exchange::Throttle throttle = {exchange, max_outstanding};
    for (Rank rank = 1; rank < comm.size(); rank++) {
        exchange.forward(rank, result);
        co_await throttle;
    }
    co_await exchange;
}

} // namespace moor::coll
