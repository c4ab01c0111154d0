// Reduce-scatter.
#include "coll/steps.hpp"

#include <numeric>

namespace moor::coll {
namespace {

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

// As reduce_parts does for all ranks, with the parts in the order of the nodes' line.
Task reduce_parts_through_leaders(Exchange& exchange, const comm::NodeMap& nodes, Cuts cuts,
                                  Operands in_place, const Reduction& reduction)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task reducing = reduce_up(exchange, tree, in_place, reduction);
    co_await reducing;

    if (!tree.has_parent) {
        std::vector<Count> by_node;
        by_node.reserve(nodes.starts.size());
        for (const Rank start : nodes.starts) {
            by_node.push_back(cuts[start]);
        }
        const comm::Subgroup leaders = nodes.circle_of_leaders();
        const Task meeting = reduce_parts(exchange, leaders, {by_node.data(), in_place.count, leaders.size},
                                          in_place, reduction);
        co_await meeting;
    }

    const datatype::Layout& layout = reduction.layout();
    const Task telling =
        scatter_down(exchange, tree, cuts, layout.item(in_place.output, cuts[tree.first]), layout);
    co_await telling;
}

Task reduce_slices(Exchange& exchange, const comm::NodeMap* nodes, const Cuts& cuts, const Operands& in_place,
                   const Reduction& reduction)
{
    if (!reduction.is_commutative()) {
        return allreduce(exchange, in_place, reduction);
    }
    if (nodes != nullptr) {
        return reduce_parts_through_leaders(exchange, *nodes, cuts, in_place, reduction);
    }
    return reduce_parts(exchange, exchange.comm().all_ranks(), cuts, in_place, reduction);
}

// Each pass takes a slice of every share, so that all ranks have work. In place, a slice of the output
// covers only input that has been taken already.
Task reduce_scatter_within(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const comm::Comm& team = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const auto items = [&layout](const void* origin, Count first, Count count) {
        return layout.buffer(layout.item(origin, first), count);
    };
    const comm::NodeMap* nodes = reduction.is_commutative() ? nodes_for(team, reduction) : nullptr;
    const Count total = shares.before(team.size());
    const Count most = items_in(layout, segment_for(team.size()));

    const Scratch table((team.size() + 1) * sizeof(Count));
    auto* starts = reinterpret_cast<Count*>(table.data()); // by position in the line
    const ScratchItems work(layout, std::min(total, std::max<Count>(most, team.size())));
    const auto slice_of = [&](Rank rank) {
        const Rank position = nodes != nullptr ? nodes->positions[rank] : rank;
        return std::pair(starts[position], starts[position + 1] - starts[position]);
    };

    for (Count done = 0, slice = 0; shares.longer_than(done, team.size()) != 0; done += slice) {
        slice = total <= most ? most : std::max<Count>(most / shares.longer_than(done, team.size()), 1);
        starts[0] = 0;
        for (Rank position = 0; position < team.size(); position++) {
            const Rank rank = nodes != nullptr ? nodes->ranks[position] : position;
            starts[position + 1] = starts[position] + std::clamp<Count>(shares[rank] - done, 0, slice);
        }
        Count share_start = 0;
        for (Rank rank = 0; rank < team.size(); share_start += shares[rank++]) {
            const auto [first, count] = slice_of(rank);
            exchange.copy(items(work.origin(), first, count),
                          items(operands.input, share_start + done, count));
        }

        const Operands slices = {work.origin(), work.origin(), starts[team.size()]};
        const Task reducing =
            reduce_slices(exchange, nodes, {starts, slices.count, team.size()}, slices, reduction);
        co_await reducing;

        const auto [first, count] = slice_of(team.rank());
        exchange.copy(items(operands.output, done, count), items(work.origin(), first, count));
    }
}

// Neither group knows the other's shares, so the vector is cut without regard to them.
Task reduce_scatter_across(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const comm::Comm& team = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const Count total = shares.before(team.size());
    const Count own_start = shares.before(team.rank());
    const Count full = items_in(layout, segment_for(team.size() + team.remote_size()));
    const ScratchItems work(layout, std::min(total, full));

    for (Count done = 0; done < total; done += full) {
        const Operands segment = {layout.item(operands.input, done), work.origin(),
                                  std::min(full, total - done)};
        const Task reducing = allreduce(exchange, segment, reduction);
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

Task reduce_scatter(Exchange& exchange, const Operands& operands, const std::vector<Count>& shares,
                    const Reduction& reduction)
{
    const auto algorithm = exchange.comm().is_inter() ? reduce_scatter_across : reduce_scatter_within;
    return algorithm(exchange, operands, {shares, operands.count}, reduction);
}

} // namespace moor::coll
