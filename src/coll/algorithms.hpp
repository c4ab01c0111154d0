// Thresholds, helpers and algorithms that several collectives share. This header is internal to the folder.
#pragma once

#include "coll/collectives.hpp"
#include "coll/tree.hpp"
#include "memory/device.hpp"

namespace moor::coll {

// Up to this many ranks, blocks of any size are sent directly to their destination.
constexpr Rank few_ranks = 8;

// The limit on outstanding messages at a rank that has one for each of many ranks.
constexpr int max_outstanding = 32;

// The number of bytes of a long vector that are reduced at a time. This bounds the scratch memory.
inline Bytes segment_size(Rank ranks)
{
    return std::clamp(ranks * 128 * KiB, 512 * KiB, 4 * MiB);
}

// The same where some rank's data is in device memory. A device moves 4 MiB in the time that it takes to
// start.
constexpr Bytes device_segment_size = 128 * MiB;

// The inner ranks of a tree buffer their subtrees' blocks. Larger blocks go directly to or from the root.
constexpr Bytes max_staged_block = KiB;

// Divides bytes or items into parts, evenly unless there is a table. Indexing gives a part's start.
struct Partition {
    const Count* table = nullptr; // the start of each part, followed by the total
    Count total = 0;
    Rank parts = 1;

    Count operator[](Rank part) const
    {
        return table != nullptr ? table[part] : total / parts * part + total % parts * part / parts;
    }
};

// Folds any number of ranks onto the power of two that recursive doubling needs. Each of the first `pairs`
// folded ranks stands for two consecutive ranks, and each of the others for one.
struct Pow2Fold {
    Rank size;
    Rank pairs;

    explicit Pow2Fold(Rank ranks)
        : size(static_cast<Rank>(std::bit_floor(static_cast<unsigned>(ranks)))), pairs(ranks - size)
    {
    }

    Rank folded_rank(Rank rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
    Rank first_rank(Rank folded) const { return folded < pairs ? 2 * folded : folded + pairs; }
    Rank last_rank(Rank folded) const { return folded < pairs ? 2 * folded + 1 : folded + pairs; }
};

inline const datatype::Layout& byte_layout()
{
    return layout_of(datatype::Element::uint8);
}

// Arrays of items in a layout, for a reduction's intermediate results.
class ScratchItems {
public:
    // They are on `device`, if there is one and it has room.
    ScratchItems(const datatype::Layout& layout, Count count, int arrays = 1,
                 memory::Device* device = nullptr)
        : span_(span_of(layout, count)),
          on_device_(device != nullptr && arrays != 0 ? device->device_pool().try_take(span_.size * arrays)
                                                      : nullptr),
          on_host_(on_device_ ? 0 : span_.size * arrays)
    {
    }

    // These are where they suit a reduction with this operand.
    ScratchItems(const Reduction& reduction, const void* operand, Count count, int arrays = 1)
        : ScratchItems(reduction.layout(), count, arrays, reduction.device_for(operand, count))
    {
    }

    std::byte* origin(int array = 0) const
    {
        return span_.origin_in(
            datatype::displace(on_device_ ? on_device_.get() : on_host_.data(), array * span_.size));
    }

private:
    static datatype::Span span_of(const datatype::Layout& layout, Count count)
    {
        const datatype::Span span =
            layout.is_element() ? datatype::Span{0, count * layout.extent()} : layout.span(count);
        return {span.offset, (span.size + 15) & ~Bytes{15}};
    }

    datatype::Span span_;
    memory::Block on_device_;
    Scratch on_host_;
};

// The number of items that fit in `size` packed bytes, but at least one.
inline Count items_in(const datatype::Layout& layout, Bytes size)
{
    return layout.size() == 0 ? INT64_MAX / 2 : std::max<Count>(size / layout.size(), 1);
}

inline Operands part_of(const Operands& whole, const datatype::Layout& layout, Count first, Count max_count)
{
    return {layout.item(whole.input, first), layout.item(whole.output, first),
            std::clamp<Count>(whole.count - first, 0, max_count)};
}

// Applies the operator. A user's operator is never called with a count of zero, or with the garbage that a
// mismatch leaves.
inline void combine(const Exchange& exchange, const Reduction& reduction, const void* left, const void* right,
                    void* out, Count count)
{
    if (count != 0 && !exchange.has_failed()) [[likely]] {
        reduction.apply(left, right, out, count);
    }
}

// The node map, if a reduction may combine the operands within each node first. Otherwise null.
inline const comm::NodeMap* node_map_for(const comm::Comm& comm, const Reduction& reduction)
{
    const comm::NodeMap* nodes = comm.is_reproducible() ? nullptr : comm.node_map();
    return nodes != nullptr && (nodes->is_in_order || reduction.is_commutative()) ? nodes : nullptr;
}

// The node map for the tree of a gather or a scatter. An intercommunicator's root does not know the remote
// group's node map, so its tree is flat.
inline const comm::NodeMap* node_map_for_tree(const comm::Comm& comm)
{
    return comm.is_inter() ? nullptr : comm.node_map();
}

inline bool is_root(const comm::Comm& comm, Rank root)
{
    return root == (comm.is_inter() ? this_root : comm.rank());
}

// The number of blocks in a gather or a scatter.
inline Rank block_count(const comm::Comm& comm, Rank root)
{
    return is_root(comm, root) ? comm.remote_size() : comm.size();
}

// For irregular blocks, whose sizes the tree's inner ranks do not know.
Task gatherv_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task scatterv_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);

// For an oversubscribed communicator. The allreduce gives the same bits as recursive doubling.
Task barrier_linear(Exchange& exchange);
Task allreduce_linear(Exchange& exchange, Operands operands, const Reduction& reduction);

// Sends the data as one message on each edge.
Task tree_broadcast_whole(Exchange& exchange, Tree tree, Buffer data);

// Both are pipelined, unless the tree is shallow.
Task tree_broadcast(Exchange& exchange, Tree tree, Buffer data);
Task tree_reduce(Exchange& exchange, Tree tree, Operands operands, const Reduction& reduction);

// `memory` holds the blocks of this rank's subtree. `partition` divides the whole tree's bytes by position.
Task tree_gather(Exchange& exchange, Tree tree, Partition partition, std::byte* memory);

// The inverse of tree_gather, for items of a layout. `origin` is the first item of this rank's subtree.
Task tree_scatter(Exchange& exchange, Tree tree, Partition partition, void* origin,
                  const datatype::Layout& layout);

// Leaves each rank's own part of the result in its output, and garbage in the other parts. The operator must
// be commutative.
Task reduce_scatter_circulant(Exchange& exchange, comm::Subgroup subgroup, Partition partition,
                              Operands operands, const Reduction& reduction);

// Each rank starts with its own part of the items at `origin`, and ends with all parts.
Task allgather_circulant(Exchange& exchange, comm::Subgroup subgroup, Partition partition, void* origin,
                         const datatype::Layout& layout);

} // namespace moor::coll
