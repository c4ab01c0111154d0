// Allreduce: recursive doubling for short vectors, and Rabenseifner's algorithm for long ones.
#include "coll/algorithms.hpp"
#include "datatype/host_copy.hpp"

namespace moor::coll {
namespace {

constexpr Bytes max_short_vector = 32 * KiB;

// Both partners of a round evaluate the same expression, in rank order, so they get the same bits. If the
// size is not a power of two, the first rank of each folded pair only sends its operand and receives the
// result.
Task allreduce_recursive_doubling(Exchange& exchange, comm::Subgroup subgroup, Operands operands,
                                  const Reduction& reduction)
{
    const datatype::Layout& layout = reduction.layout();
    const Pow2Fold fold(subgroup.size);
    const bool is_paired = subgroup.self < 2 * fold.pairs;
    const Buffer result = layout.buffer(operands.output, operands.count);

    if (is_paired && subgroup.self % 2 == 0) {
        exchange.forward(subgroup.rank_at(1), layout.buffer(operands.input, operands.count));
        co_await exchange;
        exchange.receive(subgroup.rank_at(1), result);
        co_await exchange;
        co_return;
    }

    const ScratchItems scratch(layout, operands.count);
    const void* const theirs = scratch.origin();
    const void* ours = operands.input;
    if (is_paired) {
        exchange.receive(subgroup.rank_at(-1), layout.buffer(theirs, operands.count));
        co_await exchange;
        combine(exchange, reduction, theirs, ours, operands.output, operands.count);
        ours = operands.output;
    }

    const Rank folded = fold.folded_rank(subgroup.self);
    for (Rank bit = 1; bit < fold.size; bit *= 2) {
        const Rank other = folded ^ bit;
        const Rank partner = subgroup[fold.last_rank(other)];
        exchange.sendrecv(partner, layout.buffer(ours, operands.count),
                          layout.buffer(theirs, operands.count));
        co_await exchange;
        combine(exchange, reduction, other < folded ? theirs : ours, other < folded ? ours : theirs,
                operands.output, operands.count);
        ours = operands.output;
    }

    if (is_paired) {
        exchange.forward(subgroup.rank_at(-1), result);
        co_await exchange;
    } else if (subgroup.size == 1) {
        exchange.copy(result, layout.buffer(ours, operands.count));
    }
}

[[gnu::always_inline]] inline Task allreduce_short(Exchange& exchange, const comm::Subgroup& subgroup,
                                                   const Operands& operands, const Reduction& reduction)
{
    if (subgroup.members == nullptr && exchange.is_oversubscribed()) [[unlikely]] {
        return allreduce_linear(exchange, operands, reduction);
    }
    return allreduce_recursive_doubling(exchange, subgroup, operands, reduction);
}

// Checks that all ranks have a long vector of the same size. The check is itself a short allreduce, so ranks
// that disagree on the algorithm find a mismatch instead of deadlocking.
//
// It takes the bytewise maximum of the size and its complement, which leaves both unchanged only if all sizes
// are equal. One extra byte makes the length odd, unlike that of a short vector of numbers. That byte turns
// `is_on_device` from this rank's answer into whether any rank's is true.
Task compare_sizes(Exchange& exchange, comm::Subgroup subgroup, Bytes size, bool& is_on_device)
{
    struct Facts {
        std::array<Bytes, 2> sizes;
        std::uint8_t is_on_device;
    };
    const Reduction largest(datatype::Operation::max, byte_layout());
    const Facts own = {{size, ~size}, is_on_device ? std::uint8_t{1} : std::uint8_t{0}};
    Facts found = {};
    const Operands operands = {&own, &found, sizeof own.sizes + 1};
    const Task comparing = allreduce_short(exchange, subgroup, operands, largest);
    co_await comparing;

    is_on_device = found.is_on_device != 0;
    if (exchange.has_failed() || found.sizes != own.sizes) {
        exchange.clear_mismatch();
        exchange.record_mismatch({Mismatch::unknown, 0, size});
    }
}

// A reduce-scatter followed by an allgather, one segment at a time. The operator must be commutative.
Task allreduce_rabenseifner(Exchange& exchange, comm::Subgroup subgroup, Operands operands,
                            const Reduction& reduction, Bytes max_segment)
{
    const datatype::Layout& layout = reduction.layout();
    const Count full = items_in(layout, max_segment);
    for (Count done = 0; done < operands.count; done += full) {
        const Operands segment = part_of(operands, layout, done, full);
        const Partition partition = {nullptr, segment.count, subgroup.size};
        const Task reducing = reduce_scatter_circulant(exchange, subgroup, partition, segment, reduction);
        co_await reducing;
        const Task allgathering = allgather_circulant(exchange, subgroup, partition, segment.output, layout);
        co_await allgathering;
    }
}

// The tree keeps the operands in rank order, as a noncommutative operator needs.
Task allreduce_reduce_broadcast(Exchange& exchange, comm::Subgroup subgroup, Operands operands,
                                const Reduction& reduction)
{
    const Tree tree = subgroup_tree(subgroup);
    const Task reducing = tree_reduce(exchange, tree, operands, reduction);
    co_await reducing;
    const Task broadcasting =
        tree_broadcast(exchange, tree, reduction.layout().buffer(operands.output, operands.count));
    co_await broadcasting;
}

Task allreduce_long(Exchange& exchange, comm::Subgroup subgroup, Operands operands,
                    const Reduction& reduction)
{
    bool is_on_device = reduction.device_for(operands.output, operands.count) != nullptr;
    const Task comparing =
        compare_sizes(exchange, subgroup, operands.count * reduction.layout().size(), is_on_device);
    co_await comparing;
    if (exchange.has_failed()) {
        co_return;
    }

    // The segments decide the order of each sum, which must not depend on the memory if it is to be
    // reproduced.
    const Bytes max_segment = is_on_device && !exchange.comm().is_reproducible()
                                  ? device_segment_size
                                  : segment_size(subgroup.size);
    const Task reducing = reduction.is_commutative()
                              ? allreduce_rabenseifner(exchange, subgroup, operands, reduction, max_segment)
                              : allreduce_reduce_broadcast(exchange, subgroup, operands, reduction);
    co_await reducing;
}

[[gnu::always_inline]] inline Task allreduce_flat(Exchange& exchange, const comm::Subgroup& subgroup,
                                                  const Operands& operands, const Reduction& reduction)
{
    const Bytes size = operands.count * reduction.layout().size();
    if (size <= max_short_vector) [[likely]] {
        return allreduce_short(exchange, subgroup, operands, reduction);
    }
    if (subgroup.size == 1) {
        return tree_reduce(exchange, subgroup_tree(subgroup), operands, reduction);
    }
    return allreduce_long(exchange, subgroup, operands, reduction);
}

// Reduces to each node's leader, allreduces among the leaders, and broadcasts within each node.
Task allreduce_hierarchical(Exchange& exchange, const comm::NodeMap& nodes, Operands operands,
                            const Reduction& reduction)
{
    const Tree tree = node_tree(exchange.comm(), nodes);
    const Task reducing = tree_reduce(exchange, tree, operands, reduction);
    co_await reducing;
    if (!tree.has_parent) {
        const Operands in_place = {operands.output, operands.output, operands.count};
        const Task among_leaders = allreduce_flat(exchange, nodes.leader_group(), in_place, reduction);
        co_await among_leaders;
    }
    const Task broadcasting =
        tree_broadcast(exchange, tree, reduction.layout().buffer(operands.output, operands.count));
    co_await broadcasting;
}

// Each group in turn reduces to the remote group's rank 0, which then broadcasts the result.
Task allreduce_inter(Exchange& exchange, Operands operands, const Reduction& reduction)
{
    const comm::Comm& comm = exchange.comm();
    for (int phase = 0; phase < 2; phase++) {
        const bool is_sending = comm.is_low_group() == (phase == 0);
        if (is_sending || comm.rank() == 0) {
            const Task reducing = reduce(exchange, operands, reduction, is_sending ? 0 : this_root);
            co_await reducing;
        }
    }
    const Task broadcasting =
        broadcast_intra(exchange, reduction.layout().buffer(operands.output, operands.count), 0);
    co_await broadcasting;
}

[[gnu::always_inline]] inline Task choose_allreduce(Exchange& exchange, const Operands& operands,
                                                    const Reduction& reduction)
{
    const comm::Comm& comm = exchange.comm();
    if (comm.is_inter()) [[unlikely]] {
        return allreduce_inter(exchange, operands, reduction);
    }
    if (const comm::NodeMap* nodes = node_map_for(comm, reduction)) {
        return allreduce_hierarchical(exchange, *nodes, operands, reduction);
    }
    return allreduce_flat(exchange, comm.all_ranks(), operands, reduction);
}

// A short vector leaves device memory once and returns once, instead of doing so in each round.
Task allreduce_on_host(Exchange& exchange, Operands operands, const Reduction& reduction)
{
    const datatype::HostCopy input(reduction.layout(), operands.input, operands.count);
    const datatype::HostCopy output(reduction.layout(), operands.output, operands.count);
    const Operands on_host = {input.load(), output.origin(), operands.count};
    const Task reducing = choose_allreduce(exchange, on_host, reduction);
    co_await reducing;
    if (!exchange.has_failed()) {
        output.store();
    }
}

} // namespace

Task allreduce(Exchange& exchange, const Operands& operands, const Reduction& reduction)
{
    if (memory::may_have_driver() && operands.count * reduction.layout().size() <= max_short_vector &&
        datatype::has_device_memory(reduction.layout().buffer(operands.output, operands.count)))
        [[unlikely]] {
        return allreduce_on_host(exchange, operands, reduction);
    }
    return choose_allreduce(exchange, operands, reduction);
}

} // namespace moor::coll
