// Allreduce and reduce-scatter.
#include "coll/steps.hpp"

#include <numeric>

namespace moor::coll {
namespace {

constexpr Bytes largest_doubled = 32 * KiB;

// How much of a long vector is reduced at a time, which bounds the scratch memory.
Bytes segment_for(Rank ranks)
{
    return std::clamp(ranks * 128 * KiB, 512 * KiB, 4 * MiB);
}

// Recursive doubling. Both ranks of a pair compute the same expression, in the order of the ranks, so they
// get the same bits. The ranks beyond a power of two are paired off first, and told the result last.
Task allreduce_by_doubling(Exchange& exchange, Circle circle, Operands operands, const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const auto players = static_cast<Rank>(std::bit_floor(static_cast<unsigned>(circle.size)));
    const Rank pairs = circle.size - players;
    const bool is_paired = circle.self < 2 * pairs;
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

    const Rank seat = is_paired ? circle.self / 2 : circle.self - pairs;
    for (Rank bit = 1; bit < players; bit *= 2) {
        const Rank other = seat ^ bit;
        const Rank partner = circle[other < pairs ? 2 * other + 1 : other + pairs];
        exchange.forward(partner, layout.buffer(ours, operands.count));
        exchange.receive(partner, layout.buffer(theirs, operands.count));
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

// Starts the algorithm for long vectors with the messages of the one for short vectors, so that ranks which
// disagree on the length find out, rather than wait for one another. Each byte of a size and of its
// complement is the largest only if all sizes are equal. The odd byte tells it from a short vector of
// numbers.
Task compare_sizes(Exchange& exchange, Circle circle, Bytes size)
{
    const Reduction largest(datatype::Operation::max, layout_of(datatype::Element::uint8));
    const std::array<Bytes, 3> own = {size, ~size, 0};
    std::array<Bytes, 3> found = {};
    const Operands operands = {own.data(), found.data(), 2 * sizeof size + 1};
    const Task comparing = allreduce_by_doubling(exchange, circle, operands, largest);
    co_await comparing;

    if (exchange.has_failed() || found != own) {
        exchange.forget_mismatch();
        exchange.note({Mismatch::unknown, 0, size});
    }
}

Task allreduce_long(Exchange& exchange, Circle circle, Operands operands, const Reduction& reduction)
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

Task allreduce_in(Exchange& exchange, const Circle& circle, const Operands& operands,
                  const Reduction& reduction)
{
    const Bytes size = operands.count * reduction.layout().size();
    if (size <= largest_doubled) [[likely]] {
        return allreduce_by_doubling(exchange, circle, operands, reduction);
    }
    if (circle.size == 1) {
        return reduce_up(exchange, circle_tree(circle), operands, reduction);
    }
    return allreduce_long(exchange, circle, operands, reduction);
}

Task allreduce_through_leaders(Exchange& exchange, const Nodes& nodes, Operands operands,
                               const Reduction& reduction)
{
    const Tree tree = node_tree(exchange.team(), nodes);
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
    const Team& team = exchange.team();
    for (int turn = 0; turn < 2; turn++) {
        const bool is_sending = team.is_first_group() == (turn == 0);
        if (is_sending || team.rank() == 0) {
            const Task reducing = reduce(exchange, operands, reduction, is_sending ? 0 : this_root);
            co_await reducing;
        }
    }
    const Task telling =
        broadcast_locally(exchange, reduction.layout().buffer(operands.output, operands.count), 0);
    co_await telling;
}

// The shares of a reduce-scatter's input.
struct Shares {
    const std::vector<Count>& counts;
    Count common;

    Count operator[](Rank rank) const { return counts.empty() ? common : counts[rank]; }

    Count before(Rank rank) const
    {
        return counts.empty() ? rank * common
                              : std::accumulate(counts.begin(), counts.begin() + rank, Count{0});
    }

    // How many of the first `ranks` shares have more than `done` items.
    Rank longer_than(Count done, Rank ranks) const
    {
        if (counts.empty()) {
            return common > done ? ranks : 0;
        }
        return static_cast<Rank>(
            std::count_if(counts.begin(), counts.end(), [done](Count count) { return count > done; }));
    }
};

// Each pass takes a slice of every share, so that all ranks have work. In place, a slice of the output
// covers only input that has been taken already.
Task reduce_scatter_within(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const Team& team = exchange.team();
    const datatype::Layout& layout = reduction.layout();
    const auto items = [&layout](const void* origin, Count first, Count count) {
        return layout.buffer(layout.item(origin, first), count);
    };
    const bool is_by_parts = reduction.is_commutative() && nodes_for(team, reduction) == nullptr;
    const Count total = shares.before(team.size());
    const Count most = items_in(layout, segment_for(team.size()));

    const Scratch table((team.size() + 1) * sizeof(Count));
    auto* starts = reinterpret_cast<Count*>(table.data());
    const ScratchItems work(layout, std::min(total, std::max<Count>(most, team.size())));

    for (Count done = 0, slice = 0; shares.longer_than(done, team.size()) != 0; done += slice) {
        slice = total <= most ? most : std::max<Count>(most / shares.longer_than(done, team.size()), 1);
        starts[0] = 0;
        Count share_start = 0;
        for (Rank rank = 0; rank < team.size(); share_start += shares[rank++]) {
            const Count count = std::clamp<Count>(shares[rank] - done, 0, slice);
            exchange.copy(items(work.origin(), starts[rank], count),
                          items(operands.input, share_start + done, count));
            starts[rank + 1] = starts[rank] + count;
        }

        const Operands slices = {work.origin(), work.origin(), starts[team.size()]};
        const Cuts cuts = {starts, slices.count, team.size()};
        const Task reducing = is_by_parts ? reduce_parts(exchange, team.everyone(), cuts, slices, reduction)
                                          : allreduce(exchange, slices, reduction);
        co_await reducing;

        const Count count = starts[team.rank() + 1] - starts[team.rank()];
        exchange.copy(items(operands.output, done, count), items(work.origin(), starts[team.rank()], count));
    }
}

// Neither group knows the other's shares, so the vector is cut without regard to them.
Task reduce_scatter_across(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const Team& team = exchange.team();
    const datatype::Layout& layout = reduction.layout();
    const Count total = shares.before(team.size());
    const Count own_start = shares.before(team.rank());
    const Count full = items_in(layout, segment_for(team.size() + team.remote_size()));
    const ScratchItems work(layout, std::min(total, full));

    for (Count done = 0; done < total; done += full) {
        const Operands segment = {layout.item(operands.input, done), work.origin(),
                                  std::min(full, total - done)};
        const Task reducing = allreduce_across(exchange, segment, reduction);
        co_await reducing;

        const Count first = std::max(done, own_start);
        const Count count = std::min(done + segment.count, own_start + shares[team.rank()]) - first;
        if (count > 0) {
            exchange.copy(layout.buffer(layout.item(operands.output, first - own_start), count),
                          layout.buffer(layout.item(work.origin(), first - done), count));
        }
    }
}

} // namespace

Task allreduce(Exchange& exchange, const Operands& operands, const Reduction& reduction)
{
    const Team& team = exchange.team();
    if (team.is_inter()) [[unlikely]] {
        return allreduce_across(exchange, operands, reduction);
    }
    if (const Nodes* nodes = nodes_for(team, reduction)) {
        return allreduce_through_leaders(exchange, *nodes, operands, reduction);
    }
    return allreduce_in(exchange, team.everyone(), operands, reduction);
}

Task reduce_scatter(Exchange& exchange, const Operands& operands, const std::vector<Count>& shares,
                    const Reduction& reduction)
{
    const auto algorithm = exchange.team().is_inter() ? reduce_scatter_across : reduce_scatter_within;
    return algorithm(exchange, operands, {shares, operands.count}, reduction);
}

} // namespace moor::coll
