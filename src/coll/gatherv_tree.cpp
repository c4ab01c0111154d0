// Gather and scatter along a tree whose inner ranks do not know the blocks' sizes.
//
// Each block travels as a parcel: a label, and then its bytes if they are few. A larger block follows its
// label straight to or from the root.
#include "coll/steps.hpp"

#include <cstring>

namespace moor::coll {
namespace {

struct Label {
    Rank rank;
    std::int32_t size; // or `follows`

    static constexpr std::int32_t follows = -1;
};

// The parcels of one subtree.
class Sack {
public:
    explicit Sack(const Tree& tree) : room_((tree.last - tree.first) * largest_parcel), memory_(room_) {}

    Bytes size() const { return size_; }
    Buffer between(Bytes first, Bytes last) const
    {
        return datatype::plain_bytes(memory_.data() + first, last - first);
    }

    // To fill it from a message.
    Buffer room() const { return between(size_, room_); }
    void grow(Bytes by) { size_ = std::min(size_ + by, room_); }

    void add(Rank rank, const Buffer& block)
    {
        const bool is_enclosed = block.size <= largest_staged_block;
        const Label label = {rank, is_enclosed ? static_cast<std::int32_t>(block.size) : Label::follows};
        std::memcpy(memory_.data() + size_, &label, sizeof label);
        size_ += sizeof label;
        if (is_enclosed && block.size != 0) {
            datatype::pack(block, 0, memory_.data() + size_, block.size);
            size_ += block.size;
        }
    }

    Label label_at(Bytes place) const
    {
        Label label = {};
        std::memcpy(&label, memory_.data() + place, sizeof label);
        return label;
    }

    Bytes after(Bytes place) const
    {
        return place + Bytes{sizeof(Label)} + std::max(label_at(place).size, 0);
    }

    // Fills `block` from the parcel at `place`, or starts to receive it from `sender`.
    void open(Exchange& exchange, Bytes place, Rank sender, const Buffer& block) const
    {
        const Label label = label_at(place);
        if (label.size == Label::follows) {
            exchange.receive(exchange.remote(sender), block, Exchange::Fit::up_to);
            return;
        }
        if (label.size > block.size) {
            exchange.record_mismatch({exchange.remote(sender), label.size, block.size});
        }
        exchange.copy(block, between(after(place) - label.size, after(place)), Exchange::Fit::up_to);
    }

private:
    static constexpr Bytes largest_parcel = sizeof(Label) + largest_staged_block;

    Bytes room_;
    Scratch memory_;
    Bytes size_ = 0;
};

// A root in the other group does not know this group's nodes.
const comm::NodeMap* nodes_for_parcels(const comm::Comm& team)
{
    return team.is_inter() ? nullptr : team.node_map();
}

} // namespace

Task gather_parcels(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    const comm::Comm& team = exchange.comm();
    const Tree tree = team_tree(team, root, nodes_for_parcels(team));
    Sack sack(tree);
    for (int child = 0; child < tree.child_count; child++) {
        Bytes sent = 0;
        exchange.receive(tree.branches[child].rank, sack.room(), Exchange::Fit::up_to, &sent);
        co_await exchange;
        sack.grow(sent);
    }

    if (tree.has_parent) {
        sack.add(team.rank(), own);
        exchange.send(tree.parent, sack.between(0, sack.size()));
        if (own.size > largest_staged_block) {
            exchange.send(exchange.remote(root), own);
        }
        co_await exchange;
        co_return;
    }

    const Exchange::Window window = {exchange, message_window};
    for (Bytes place = 0; place < sack.size(); place = sack.after(place)) {
        const Rank sender = sack.label_at(place).rank;
        sack.open(exchange, place, sender, blocks[sender]);
        co_await window;
    }
    if (!tree.is_outside) {
        exchange.copy(blocks[root], own, Exchange::Fit::up_to);
    }
    co_await exchange;
}

Task scatter_parcels(Exchange& exchange, const Buffer& own, const Blocks& blocks, Rank root)
{
    const comm::Comm& team = exchange.comm();
    const comm::NodeMap* nodes = nodes_for_parcels(team);
    const Tree tree = team_tree(team, root, nodes);
    Sack sack(tree);
    if (tree.has_parent) {
        Bytes sent = 0;
        exchange.receive(tree.parent, sack.room(), Exchange::Fit::up_to, &sent);
        co_await exchange;
        sack.grow(sent);
    }
    for (Rank position = 0; position < tree.last && !tree.has_parent; position++) {
        const Rank rank = nodes != nullptr ? nodes->ranks[position] : position;
        sack.add(rank, blocks[rank]);
    }

    std::vector<Bytes> places(tree.last - tree.first + 1); // by position in this subtree
    for (std::size_t index = 1; index < places.size(); index++) {
        places[index] = sack.after(places[index - 1]);
    }
    for (int child = tree.child_count - 1; child >= 0; child--) {
        const Tree::Branch& branch = tree.branches[child];
        exchange.send(branch.rank,
                      sack.between(places[branch.first - tree.first], places[branch.last - tree.first]));
    }

    if (tree.has_parent) {
        sack.open(exchange, places[tree.position - tree.first], root, own);
    } else if (!tree.is_outside) {
        exchange.copy(own, blocks[root], Exchange::Fit::up_to);
    }
    const Exchange::Window window = {exchange, message_window};
    for (Rank rank = 0; rank < team.remote_size() && !tree.has_parent; rank++) {
        if (rank != root && blocks[rank].size > largest_staged_block) {
            exchange.send(exchange.remote(rank), blocks[rank]);
            co_await window;
        }
    }
    co_await exchange;
}

} // namespace moor::coll
