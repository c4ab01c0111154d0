// Every collective, as a task. doc/collectives.md says which algorithm runs when.
//
// An argument that is passed by reference must stay in place until the task is done. Ranks may describe
// their data with different layouts, so an algorithm is chosen only from packed sizes and from the team.
#pragma once

#include "coll/exchange.hpp"
#include "datatype/reduction.hpp"

#include <span>

namespace moor::coll {

// One buffer for each rank or neighbour.
class Blocks {
public:
    Blocks() = default;
    Blocks(const Buffer& first, Bytes stride) : first_(first), stride_(stride) {}
    explicit Blocks(std::vector<Buffer> each) : each_(std::move(each)) {}

    // Whether they all have one size, and every rank knows that they do.
    bool is_regular() const { return each_.empty(); }

    Buffer operator[](Rank index) const
    {
        if (is_regular()) [[likely]] {
            return {datatype::displace(first_.address, index * stride_), first_.size, first_.layout};
        }
        return each_[index];
    }

    // Whether they make one run of bytes, in order.
    bool is_packed() const { return is_regular() && first_.is_contiguous() && stride_ == first_.size; }

    // Between them, these use every layout that any block does.
    std::span<const Buffer> samples() const { return is_regular() ? std::span(&first_, 1) : each_; }

private:
    Buffer first_;
    Bytes stride_ = 0;
    std::vector<Buffer> each_;
};

// The origins of `count` items in a reduction's layout. In place, the two are equal.
struct Operands {
    const void* input = nullptr;
    void* output = nullptr;
    Count count = 0;
};

// With two groups, a root is a rank of the other group. In the root's own group it gives `this_root`, and
// the rest call `do_nothing`.
constexpr Rank this_root = -1;

inline Task do_nothing(Exchange&)
{
    return {};
}

Task barrier(Exchange& exchange);
Task broadcast(Exchange& exchange, const Buffer& data, Rank root);

// In place, `own` is this rank's block. The `v` forms are for blocks whose sizes only the root knows.
Task gather(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task gatherv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task scatter(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task scatterv(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task allgather(Exchange& exchange, const Buffer& own, const Blocks& blocks);

Task alltoall(Exchange& exchange, const Blocks& outgoing, const Blocks& incoming);
Task alltoall_in_place(Exchange& exchange, const Blocks& blocks);

using datatype::Reduction;

Task reduce(Exchange& exchange, const Operands& operands, const Reduction& reduction, Rank root);
Task allreduce(Exchange& exchange, const Operands& operands, const Reduction& reduction);

// The input has a share for each local rank: `shares[rank]` items, or `operands.count` if that is empty.
Task reduce_scatter(Exchange& exchange, const Operands& operands, const std::vector<Count>& shares,
                    const Reduction& reduction);

// Not for two groups. An exclusive scan leaves rank 0's output alone.
enum class Prefix : bool { inclusive, exclusive };
Task scan(Exchange& exchange, const Operands& operands, const Reduction& reduction, Prefix prefix);

// A rank's edges in a topology. Several edges between two ranks pair up in order.
struct Neighbourhood {
    static constexpr Rank proc_null = -1;

    std::vector<Rank> sources;
    std::vector<Rank> destinations;

    // In a grid both lists hold each dimension's lower neighbour and then its upper one, and what is sent
    // down arrives from above, even where the two are the same rank.
    bool is_cartesian = false;
};

Task neighbour_alltoall(Exchange& exchange, const Neighbourhood& neighbourhood, const Blocks& outgoing,
                        const Blocks& incoming);

// For making communicators. These two involve the local group alone.
Task broadcast_intra(Exchange& exchange, const Buffer& data, Rank root);
Task allgather_intra(Exchange& exchange, const Buffer& own, const Blocks& blocks);

// Gives all of each group what rank 0 of the other group has as `ours`.
Task exchange_between_groups(Exchange& exchange, const Buffer& ours, const Buffer& theirs);

} // namespace moor::coll
