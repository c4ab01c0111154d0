// Reduce-scatter: the circulant algorithm for commutative operators, and an allreduce otherwise.
#include "coll/algorithms.hpp"

#include <numeric>

namespace moor::coll {
namespace {

// The number of items that each rank receives.
struct Shares {
    const std::vector<Count>& counts;
    Count common;

    Count operator[](Rank rank) const { return counts.empty() ? common : counts[rank]; }

    Count before(Rank rank) const
    {
        return counts.empty() ? rank * common
                              : std::accumulate(counts.begin(), counts.begin() + rank, Count{0});
    }

    // The number of shares, out of `ranks`, that have more than `done` items.
    Rank longer_than(Count done, Rank ranks) const
    {
        if (counts.empty()) {
            return common > done ? ranks : 0;
        }
        return static_cast<Rank>(
            std::count_if(counts.begin(), counts.end(), [done](Count count) { return count > done; }));
    }
};

// Reduces to each node's leader, runs the circulant algorithm among the leaders, and scatters within each
// node. The parts are in node order.
Task reduce_scatter_hierarchical(Exchange& exchange, const comm::NodeMap& nodes, Partition partition,
                                 Operands in_place, const Reduction& reduction)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task reducing = tree_reduce(exchange, tree, in_place, reduction);
    co_await reducing;

    if (!tree.has_parent) {
        std::vector<Count> by_node;
        by_node.reserve(nodes.starts.size());
        for (const Rank start : nodes.starts) {
            by_node.push_back(partition[start]);
        }
        const comm::Subgroup leaders = nodes.leader_group();
        const Task among_leaders = reduce_scatter_circulant(
            exchange, leaders, {by_node.data(), in_place.count, leaders.size}, in_place, reduction);
        co_await among_leaders;
    }

    const datatype::Layout& layout = reduction.layout();
    const Task scattering =
        tree_scatter(exchange, tree, partition, layout.item(in_place.output, partition[tree.first]), layout);
    co_await scattering;
}

Task reduce_slices(Exchange& exchange, const comm::NodeMap* nodes, const Partition& partition,
                   const Operands& in_place, const Reduction& reduction)
{
    if (!reduction.is_commutative()) {
        return allreduce(exchange, in_place, reduction);
    }
    if (nodes != nullptr) {
        return reduce_scatter_hierarchical(exchange, *nodes, partition, in_place, reduction);
    }
    return reduce_scatter_circulant(exchange, exchange.comm().all_ranks(), partition, in_place, reduction);
}

// Each pass takes a slice of every share, so that all ranks have work. With MPI_IN_PLACE, a slice of the
// output overwrites only input that has already been copied.
Task reduce_scatter_intra(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const comm::Comm& comm = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const auto items = [&layout](const void* origin, Count first, Count count) {
        return layout.buffer(layout.item(origin, first), count);
    };
    const comm::NodeMap* nodes = reduction.is_commutative() ? node_map_for(comm, reduction) : nullptr;
    const Count total = shares.before(comm.size());
    const Count max_count = items_in(layout, segment_size(comm.size()));

    const Scratch table((comm.size() + 1) * sizeof(Count));
    auto* starts = reinterpret_cast<Count*>(table.data()); // by position
    const ScratchItems work(reduction, operands.input,
                            std::min(total, std::max<Count>(max_count, comm.size())));
    const auto slice_of = [&](Rank rank) {
        const Rank position = nodes != nullptr ? nodes->positions[rank] : rank;
        return std::pair(starts[position], starts[position + 1] - starts[position]);
    };

    for (Count done = 0, slice = 0; shares.longer_than(done, comm.size()) != 0; done += slice) {
        slice = total <= max_count ? max_count
                                   : std::max<Count>(max_count / shares.longer_than(done, comm.size()), 1);
        starts[0] = 0;
        for (Rank position = 0; position < comm.size(); position++) {
            const Rank rank = nodes != nullptr ? nodes->ranks[position] : position;
            starts[position + 1] = starts[position] + std::clamp<Count>(shares[rank] - done, 0, slice);
        }
        Count share_start = 0;
        for (Rank rank = 0; rank < comm.size(); share_start += shares[rank++]) {
            const auto [first, count] = slice_of(rank);
            exchange.copy(items(work.origin(), first, count),
                          items(operands.input, share_start + done, count));
        }

        const Operands slices = {work.origin(), work.origin(), starts[comm.size()]};
        const Task reducing =
            reduce_slices(exchange, nodes, {starts, slices.count, comm.size()}, slices, reduction);
        co_await reducing;

        const auto [first, count] = slice_of(comm.rank());
        exchange.copy(items(operands.output, done, count), items(work.origin(), first, count));
    }
}

// Neither group knows the other's shares, so the vector is allreduced in segments that ignore the shares.
Task reduce_scatter_inter(Exchange& exchange, Operands operands, Shares shares, const Reduction& reduction)
{
    const comm::Comm& comm = exchange.comm();
    const datatype::Layout& layout = reduction.layout();
    const Count total = shares.before(comm.size());
    const Count own_start = shares.before(comm.rank());
    const Count full = items_in(layout, segment_size(comm.size() + comm.remote_size()));
    const ScratchItems work(reduction, operands.input, std::min(total, full));

    for (Count done = 0; done < total; done += full) {
        const Operands segment = {layout.item(operands.input, done), work.origin(),
                                  std::min(full, total - done)};
        const Task reducing = allreduce(exchange, segment, reduction);
        co_await reducing;

        const Count first = std::max(done, own_start);
        const Count count = std::min(done + segment.count, own_start + shares[comm.rank()]) - first;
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
    const auto algorithm = exchange.comm().is_inter() ? reduce_scatter_inter : reduce_scatter_intra;
    return algorithm(exchange, operands, {shares, operands.count}, reduction);
}

} // namespace moor::coll
