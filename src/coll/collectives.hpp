// The entry points of all collectives. Each returns a Task, and chooses its algorithm as the manual's table
// says.
//
// An argument that is passed by reference must stay valid until the task is done. Ranks may describe their
// data with different layouts, so the choice of an algorithm may depend only on packed sizes and on the
// communicator.
#pragma once

#include "coll/exchange.hpp"
#include "datatype/reduction.hpp"

#include <span>

namespace moor::coll {

// The per-rank (or per-neighbour) buffers of a gather, scatter or all-to-all.
class Blocks {
public:
    Blocks() = default;
    Blocks(const Buffer& first, Bytes stride) : first_(first), stride_(stride) {}
    explicit Blocks(std::vector<Buffer> each) : each_(std::move(each)) {}

    // Whether all blocks have the same size, and every rank knows it. False for the `v` and `w` forms.
    bool is_regular() const { return each_.empty(); }

    Buffer operator[](Rank index) const
    {
        if (is_regular()) [[likely]] {
            return {datatype::displace(first_.address, index * stride_), first_.size, first_.layout};
        }
        return each_[index];
    }

    // Whether the blocks form one contiguous range of memory, in rank order. For the second, of host memory.
    bool is_one_run() const { return is_regular() && first_.is_contiguous() && stride_ == first_.size; }
    bool is_packed() const { return is_one_run() && first_.is_plain(); }

    // The first block if the blocks are regular, or else all of them. These cover every layout in use.
    std::span<const Buffer> samples() const { return is_regular() ? std::span(&first_, 1) : each_; }

private:
    Buffer first_;
    Bytes stride_ = 0;
    std::vector<Buffer> each_;
};

// The buffers of a reduction, each with `count` items in the reduction's layout. With MPI_IN_PLACE, `input`
// equals `output`.
struct Operands {
    const void* input = nullptr;
    void* output = nullptr;
    Count count = 0;
};

// On an intercommunicator, a root is a rank of the remote group. The root itself passes `this_root`
// (MPI_ROOT), and the other ranks of its group (MPI_PROC_NULL) call `do_nothing`.
constexpr Rank this_root = -1;

inline Task do_nothing(Exchange&)
{
    return {};
}

Task barrier(Exchange& exchange);
Task broadcast(Exchange& exchange, const Buffer& data, Rank root);

// With MPI_IN_PLACE, `own` is this rank's entry in `blocks`. In the `v` forms, only the root knows all the
// blocks' sizes.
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

// The input has one share for each rank of the local group. Its length is `shares[rank]` items, or
// `operands.count` if `shares` is empty.
Task reduce_scatter(Exchange& exchange, const Operands& operands, const std::vector<Count>& shares,
                    const Reduction& reduction);

// For intracommunicators only. An exclusive scan does not write rank 0's output.
enum class Prefix : bool { inclusive, exclusive };
Task scan(Exchange& exchange, const Operands& operands, const Reduction& reduction, Prefix prefix);

// A rank's edges in a process topology. Multiple edges between two ranks are matched in order.
struct Neighbourhood {
    static constexpr Rank proc_null = -1;

    std::vector<Rank> sources;
    std::vector<Rank> destinations;

    // In a Cartesian topology, both lists hold each dimension's lower neighbour and then its upper one. A
    // block sent to the lower neighbour arrives there from its upper one, even if both are the same rank.
    bool is_cartesian = false;
};

Task neighbour_alltoall(Exchange& exchange, const Neighbourhood& neighbourhood, const Blocks& outgoing,
                        const Blocks& incoming);

// These two run within the local group, even on an intercommunicator. Communicator constructors use them.
Task broadcast_intra(Exchange& exchange, const Buffer& data, Rank root);
Task allgather_intra(Exchange& exchange, const Buffer& own, const Blocks& blocks);

// Every rank receives in `theirs` the `ours` of the remote group's rank 0.
Task exchange_between_groups(Exchange& exchange, const Buffer& ours, const Buffer& theirs);

} // namespace moor::coll
