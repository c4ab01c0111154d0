// Barrier and allreduce for ranks that take turns on a few CPUs. There every round of an algorithm costs each
// rank a turn, so it is quicker that all report to the first rank, and that it answers them.
#include "base/clock.hpp"
#include "coll/steps.hpp"
#include "engine/engine.hpp"

#include <sched.h>

namespace moor::coll {
namespace {

constexpr Duration time_between_moves = std::chrono::milliseconds(10);

// A round lasts as long as the turns on the fullest CPU, and the kernel is slow to even out processes that
// keep yielding. So each rank goes to the CPU that its place on the node gives it. It is not bound there,
// since the kernel may know better.
void spread_out(const Team& team)
{
    thread_local Instant next_look;
    const Instant now = Clock::now();
    cpu_set_t allowed;
    if (now < next_look || sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return;
    }
    next_look = now + time_between_moves;

    const int place = team.engine().channel().port().place();
    int cpu = 0;
    for (int skipped = place % CPU_COUNT(&allowed); !CPU_ISSET(cpu, &allowed) || skipped-- > 0;) {
        cpu++;
    }
    if (cpu != sched_getcpu()) {
        cpu_set_t only = {};
        CPU_SET(cpu, &only);
        sched_setaffinity(0, sizeof only, &only);
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
}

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

    const Seating seating(exchange.team().size());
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
    const Team& team = exchange.team();
    spread_out(team);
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
    const Team& team = exchange.team();
    spread_out(team);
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
