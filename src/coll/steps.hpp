// The building blocks that the collectives share.
#pragma once

#include "coll/collectives.hpp"
#include "coll/tree.hpp"

namespace moor::coll {

// Up to this many ranks, blocks go straight to where they belong whatever their size.
constexpr Rank few_ranks = 8;

// How many messages a rank keeps under way when it has one for each of many ranks.
constexpr int message_window = 32;

// How much of a long vector is reduced at a time, which bounds the scratch memory.
inline Bytes segment_for(Rank ranks)
{
    return std::clamp(ranks * 128 * KiB, 512 * KiB, 4 * MiB);
}

// A tree's inner ranks stage their subtrees' blocks, so larger blocks go straight to or from the root.
constexpr Bytes largest_staged_block = KiB;

// Divides bytes or items into parts: as evenly as can be, unless there is a table.
struct Cuts {
    const Count* table = nullptr; // where each part starts, and then the total
    Count total = 0;
    Rank parts = 1;

    Count operator[](Rank part) const
    {
        return table != nullptr ? table[part] : total / parts * part + total % parts * part / parts;
    }
};

// Recursive doubling needs a power of two, so each of its first seats holds a pair of ranks.
struct Seating {
    Rank seats;
    Rank pairs;

    explicit Seating(Rank ranks)
        : seats(static_cast<Rank>(std::bit_floor(static_cast<unsigned>(ranks)))), pairs(ranks - seats)
    {
    }

    Rank seat_of(Rank rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }
    Rank first_at(Rank seat) const { return seat < pairs ? 2 * seat : seat + pairs; }
    Rank last_at(Rank seat) const { return seat < pairs ? 2 * seat + 1 : seat + pairs; }
};

inline const datatype::Layout& byte_layout()
{
    return layout_of(datatype::Element::uint8);
}

// Arrays of items in a layout, for a reduction's intermediate results.
class ScratchItems {
public:
    ScratchItems(const datatype::Layout& layout, Count count, int arrays = 1)
        : span_(span_of(layout, count)), memory_(span_.size * arrays)
    {
    }

    std::byte* origin(int array = 0) const
    {
        return span_.origin_in(datatype::displace(memory_.data(), array * span_.size));
    }

private:
    static datatype::Span span_of(const datatype::Layout& layout, Count count)
    {
        const datatype::Span span =
            layout.is_element() ? datatype::Span{0, count * layout.extent()} : layout.span(count);
        return {span.offset, (span.size + 15) & ~Bytes{15}};
    }

    datatype::Span span_;
    Scratch memory_;
};

// How many items make up about this many packed bytes. At least one.
inline Count items_in(const datatype::Layout& layout, Bytes size)
{
    return layout.size() == 0 ? INT64_MAX / 2 : std::max<Count>(size / layout.size(), 1);
}

inline Operands part_of(const Operands& whole, const datatype::Layout& layout, Count first, Count most)
{
    return {layout.item(whole.input, first), layout.item(whole.output, first),
            std::clamp<Count>(whole.count - first, 0, most)};
}

// A user's operator never sees no items, nor the garbage that a mismatch leaves.
inline void combine(const Exchange& exchange, const Reduction& reduction, const void* left, const void* right,
                    void* out, Count count)
{
    if (count != 0 && !exchange.has_failed()) [[likely]] {
        reduction.apply(left, right, out, count);
    }
}

// The nodes, if a reduction may combine the operands on each one first.
inline const comm::NodeMap* nodes_for(const comm::Comm& team, const Reduction& reduction)
{
    const comm::NodeMap* nodes = team.is_reproducible() ? nullptr : team.node_map();
    return nodes != nullptr && (nodes->is_in_order || reduction.is_commutative()) ? nodes : nullptr;
}

inline bool is_root(const comm::Comm& team, Rank root)
{
    return root == (team.is_inter() ? this_root : team.rank());
}

// How many blocks a gather or a scatter has.
inline Rank blocks_for(const comm::Comm& team, Rank root)
{
    return is_root(team, root) ? team.remote_size() : team.size();
}

// For blocks whose sizes only the root and their own ranks know.
Task gather_parcels(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);
Task scatter_parcels(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root);

// See Exchange::takes_turns. The result has the same bits as that of recursive doubling.
Task barrier_at_first(Exchange& exchange);
Task allreduce_at_first(Exchange& exchange, Operands operands, const Reduction& reduction);

Task broadcast_down(Exchange& exchange, Tree tree, Buffer data);
Task reduce_up(Exchange& exchange, Tree tree, Operands operands, const Reduction& reduction);

// `memory` has the bytes of this rank's subtree, and `cuts` divide those of the whole line.
Task gather_up(Exchange& exchange, Tree tree, Cuts cuts, std::byte* memory);

// The opposite, for items of a layout: `origin` is the first of this rank's subtree.
Task scatter_down(Exchange& exchange, Tree tree, Cuts cuts, void* origin, const datatype::Layout& layout);

// Leaves each rank's part of the result in its output, and garbage in the others. Only for commutative
// operators. Like the next, it takes log2(size) rounds for any size, and sends size - 1 parts in all.
Task reduce_parts(Exchange& exchange, comm::Subgroup circle, Cuts cuts, Operands operands,
                  const Reduction& reduction);

// Each rank starts with its own part of the items at `origin`, and ends with them all.
Task spread_parts(Exchange& exchange, comm::Subgroup circle, Cuts cuts, void* origin,
                  const datatype::Layout& layout);

} // namespace moor::coll
