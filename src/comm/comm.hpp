// What the runtime knows of a communicator: its groups, its context, and how its ranks lie on nodes.
#pragma once

#include "comm/group.hpp"
#include "engine/envelope.hpp"

#include <vector>

namespace moor::engine {
class Engine;
}

namespace moor::comm {

// Some of a team's local ranks, numbered afresh.
struct Subgroup {
    const Rank* members = nullptr; // null if they keep their numbers
    Rank size = 0;
    Rank self = 0;

    Rank operator[](Rank index) const { return members != nullptr ? members[index] : index; }

    // The index that lies `distance` after this rank's, going round. The distance is from -size to size.
    Rank index_at(Rank distance) const
    {
        const Rank index = self + distance;
        return index < 0 ? index + size : index < size ? index : index - size;
    }

    Rank rank_at(Rank distance) const { return (*this)[index_at(distance)]; }
};

// A team's local ranks, lined up node by node. Nodes are numbered in the order of their lowest ranks.
struct NodeMap : RefCounted {
    std::vector<Rank> ranks;     // by position in the line
    std::vector<Rank> positions; // by rank
    std::vector<Rank> starts;    // each node's first position, and then the end
    std::vector<Rank> leaders;   // each node's lowest rank
    Rank own = 0;                // this rank's node
    Rank widest = 0;             // the most ranks on one node
    bool is_in_order = true;     // whether each rank's position is the rank itself

    Rank node_at(Rank position) const;
    Subgroup circle_of_leaders() const { return {leaders.data(), static_cast<Rank>(leaders.size()), own}; }

    Subgroup circle_on_node(Rank self) const
    {
        return {&ranks[starts[own]], starts[own + 1] - starts[own], positions[self] - starts[own]};
    }
};

// Apart from the nodes, which duplicates share, it takes constant memory.
class Comm {
public:
    // `remote` is null unless it joins two groups. A team that is `reproducible` combines operands in an
    // order that does not depend on where its ranks run.
    Comm(engine::Engine& engine, engine::Context context, Ref<const Group> local, Ref<const Group> remote,
         bool reproducible);

    // The same ranks, in another context.
    Comm duplicate(engine::Context context) const;

    // For a team that has to exist before its context is known. It must not have been used.
    engine::Context* context_to_fill() { return &context_; }

    engine::Engine& engine() const { return *engine_; }

    // Collectives use its lanes 1 and 2.
    const engine::Context& context() const { return context_; }

    Rank rank() const { return rank_; }
    Rank size() const { return size_; }
    bool is_inter() const { return local_.get() != remote_.get(); }
    bool is_reproducible() const { return is_reproducible_; }

    // Unless it joins two groups, the remote group is the local one.
    const Ref<const Group>& local_group() const { return local_; }
    const Ref<const Group>& remote_group() const { return remote_; }
    Rank remote_size() const { return remote_->size(); }
    PeerId peer(Rank remote_rank) const { return remote_->peer(remote_rank); }

    // True in exactly one of two joined groups.
    bool is_low_group() const;

    Subgroup all_ranks() const { return {nullptr, size_, rank_}; }

    // Null if they make no difference: when there is only one, or when no two ranks share one.
    const NodeMap* node_map() const
    {
        if (!knows_nodes_) [[unlikely]] {
            find_nodes();
        }
        return nodes_.get();
    }

    // Whether all are neighbours with so few CPUs that one rank can hear from the rest sooner than each could
    // take a turn for every round of a doubling. Only a collective in which every rank waits for all may ask.
    // The first such is told no, since a rank's CPUs are known only once it has been heard from.
    bool is_oversubscribed();

    // All ranks start their collectives in one order, and create their persistent ones in one order. The
    // two ranges are apart because a persistent collective may outlast any number of others.
    int next_tag() { return static_cast<int>(started_++ & INT32_MAX); }
    int next_persistent_tag() { return engine::any_tag - 1 - static_cast<int>(created_++ % INT32_MAX); }

private:
    enum class Cpus : std::uint8_t { unknown, published, few, enough };

    void find_nodes() const;

    engine::Context context_;
    Ref<const Group> remote_;
    Rank rank_;
    Rank size_;
    Ref<const Group> local_;
    engine::Engine* engine_;
    std::uint32_t started_ = 0;
    std::uint32_t created_ = 0;
    bool is_reproducible_;
    Cpus cpus_ = Cpus::unknown;
    mutable bool knows_nodes_ = false;
    mutable Ref<const NodeMap> nodes_;
};

} // namespace moor::comm
