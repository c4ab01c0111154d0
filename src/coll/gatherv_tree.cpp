// Gatherv and scatterv along a binary tree, whose inner ranks do not know the blocks' sizes.
//
// The tree carries a header for each block, followed by the data if the block is small. A larger block is
// sent separately, directly to or from the root.
#include "coll/algorithms.hpp"

#include <cstring>

namespace moor::coll {
namespace {

struct BlockHeader {
    Rank rank;
    std::int32_t size; // or `sent_separately`

    static constexpr std::int32_t sent_separately = -1;
};

// The headers and small blocks of one subtree.
class PackedBlocks {
public:
    explicit PackedBlocks(const Tree& tree)
        : capacity_((tree.last - tree.first) * max_entry), memory_(capacity_)
    {
    }

    Bytes size() const { return size_; }
    Buffer between(Bytes first, Bytes last) const
    {
        return datatype::plain_bytes(memory_.data() + first, last - first);
    }

    // To append a message, receive it into `free_space`, and then call `grow`.
    Buffer free_space() const { return between(size_, capacity_); }
    void grow(Bytes by) { size_ = std::min(size_ + by, capacity_); }

    void add(Rank rank, const Buffer& block)
    {
        const bool is_inline = block.size <= max_staged_block;
        const BlockHeader header = {rank, is_inline ? static_cast<std::int32_t>(block.size)
                                                    : BlockHeader::sent_separately};
        std::memcpy(memory_.data() + size_, &header, sizeof header);
        size_ += sizeof header;
        if (is_inline && block.size != 0) {
            datatype::pack(block, 0, memory_.data() + size_, block.size);
            size_ += block.size;
        }
    }

    BlockHeader header_at(Bytes offset) const
    {
        BlockHeader header = {};
        std::memcpy(&header, memory_.data() + offset, sizeof header);
        return header;
    }

    Bytes next_entry(Bytes offset) const
    {
        return offset + Bytes{sizeof(BlockHeader)} + std::max(header_at(offset).size, 0);
    }

    // Fills `block` from the entry at `offset`, or starts to receive it from `sender` if it is sent
    // separately.
    void extract(Exchange& exchange, Bytes offset, Rank sender, const Buffer& block) const
    {
        const BlockHeader header = header_at(offset);
        if (header.size == BlockHeader::sent_separately) {
            exchange.receive(exchange.remote(sender), block, Exchange::Fit::up_to);
            return;
        }
        if (header.size > block.size) {
            exchange.record_mismatch({exchange.remote(sender), header.size, block.size});
        }
        exchange.copy(block, between(next_entry(offset) - header.size, next_entry(offset)),
                      Exchange::Fit::up_to);
    }

private:
    static constexpr Bytes max_entry = sizeof(BlockHeader) + max_staged_block;

    Bytes capacity_;
    Scratch memory_;
    Bytes size_ = 0;
};

} // namespace

Task gatherv_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    const comm::Comm& comm = exchange.comm();
    const Tree tree = comm_tree(comm, root, node_map_for_tree(comm));
    PackedBlocks packed(tree);
    for (int child = 0; child < tree.child_count; child++) {
        Bytes sent = 0;
        exchange.receive(tree.children[child].rank, packed.free_space(), Exchange::Fit::up_to, &sent);
        co_await exchange;
        packed.grow(sent);
    }

    if (tree.has_parent) {
        packed.add(comm.rank(), own);
        exchange.send(tree.parent, packed.between(0, packed.size()));
        if (own.size > max_staged_block) {
            exchange.send(exchange.remote(root), own);
        }
        co_await exchange;
        co_return;
    }

    const Exchange::Throttle throttle = {exchange, max_outstanding};
    for (Bytes offset = 0; offset < packed.size(); offset = packed.next_entry(offset)) {
        const Rank sender = packed.header_at(offset).rank;
        packed.extract(exchange, offset, sender, blocks[sender]);
        co_await throttle;
    }
    if (!tree.is_remote_root) {
        exchange.copy(blocks[root], own, Exchange::Fit::up_to);
    }
    co_await exchange;
}

Task scatterv_binary_tree(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    const comm::Comm& comm = exchange.comm();
    const comm::NodeMap* nodes = node_map_for_tree(comm);
    const Tree tree = comm_tree(comm, root, nodes);
    PackedBlocks packed(tree);
    if (tree.has_parent) {
        Bytes sent = 0;
        exchange.receive(tree.parent, packed.free_space(), Exchange::Fit::up_to, &sent);
        co_await exchange;
        packed.grow(sent);
    }
    for (Rank position = 0; position < tree.last && !tree.has_parent; position++) {
        const Rank rank = nodes != nullptr ? nodes->ranks[position] : position;
        packed.add(rank, blocks[rank]);
    }

    std::vector<Bytes> offsets(tree.last - tree.first + 1); // by position in this subtree
    for (std::size_t index = 1; index < offsets.size(); index++) {
        offsets[index] = packed.next_entry(offsets[index - 1]);
    }
    for (int child = tree.child_count - 1; child >= 0; child--) {
        const Tree::Child& subtree = tree.children[child];
        exchange.send(subtree.rank, packed.between(offsets[subtree.first - tree.first],
                                                   offsets[subtree.last - tree.first]));
    }

    if (tree.has_parent) {
        packed.extract(exchange, offsets[tree.position - tree.first], root, own);
    } else if (!tree.is_remote_root) {
        exchange.copy(own, blocks[root], Exchange::Fit::up_to);
    }
    const Exchange::Throttle throttle = {exchange, max_outstanding};
    for (Rank rank = 0; rank < comm.remote_size() && !tree.has_parent; rank++) {
        if (rank != root && blocks[rank].size > max_staged_block) {
            exchange.send(exchange.remote(rank), blocks[rank]);
            co_await throttle;
        }
    }
    co_await exchange;
}

} // namespace moor::coll
