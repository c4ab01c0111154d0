// The core of a communicator: its groups, its context, and the placement of its ranks on nodes.
#pragma once

#include "comm/group.hpp"
#include "comm/node_map.hpp"
#include "comm/subgroup.hpp"
#include "engine/envelope.hpp"

#include <cstdint>

namespace moor::engine {
class Engine;
}

namespace moor::comm {

// A Comm takes constant memory, apart from its node map, which duplicates share.
class Comm {
public:
    // `remote` is null for an intracommunicator. If `reproducible` is set, reductions combine their operands
    // in an order that does not depend on the placement of the ranks.
    Comm(engine::Engine& engine, engine::Context context, Ref<const Group> local, Ref<const Group> remote,
         bool reproducible);

    // A communicator with the same groups and another context.
    Comm duplicate(engine::Context context) const;

    // Lets MPI_Comm_idup store the context later. The communicator must not be used before then.
    engine::Context* context_to_fill() { return &context_; }

    engine::Engine& engine() const { return *engine_; }

    // The base context. subcontext.hpp lists its subcontexts.
    const engine::Context& context() const { return context_; }

    Rank rank() const { return rank_; }
    Rank size() const { return size_; }
    bool is_inter() const { return local_.get() != remote_.get(); }
    bool is_reproducible() const { return is_reproducible_; }

    // In an intracommunicator, the remote group is the local group.
    const Ref<const Group>& local_group() const { return local_; }
    const Ref<const Group>& remote_group() const { return remote_; }
    Rank remote_size() const { return remote_->size(); }
    PeerId peer(Rank remote_rank) const { return remote_->peer(remote_rank); }

    // True in exactly one of an intercommunicator's two groups.
    bool is_low_group() const;

    Subgroup all_ranks() const { return {nullptr, size_, rank_}; }

    // Null if a hierarchical algorithm would gain nothing: all ranks are on one node, or each is on its own.
    const NodeMap* node_map() const
    {
        if (!has_built_node_map_) [[unlikely]] {
            build_node_map();
        }
        return node_map_.get();
    }

    // All ranks of the local group: in node order if there is a node map, and otherwise in rank order.
    Subgroup in_node_order() const
    {
        const NodeMap* nodes = node_map();
        return nodes != nullptr ? nodes->in_node_order(rank_) : all_ranks();
    }

    // Whether all ranks are on one node and share so few CPUs that a linear algorithm through rank 0 beats
    // recursive doubling, in which each rank must be scheduled once per round.
    //
    // Only a collective that synchronizes all ranks may call this. The first call returns false, because a
    // rank's CPUs are known to be published only once a message has come from it.
    bool is_oversubscribed();

    // Each collective gets a tag of its own. The tags agree because all ranks start their collectives in the
    // same order, and create their persistent ones in the same order. Persistent collectives use a separate
    // range, since one may outlast any number of other collectives.
    int next_tag() { return static_cast<int>(tags_used_++ & INT32_MAX); }
    int next_persistent_tag()
    {
        return engine::any_tag - 1 - static_cast<int>(persistent_tags_used_++ % INT32_MAX);
    }

private:
    enum class CpuState : std::uint8_t { unknown, published, few, enough };

    void build_node_map() const;

    engine::Context context_;
    Ref<const Group> remote_;
    Rank rank_;
    Rank size_;
    Ref<const Group> local_;
    engine::Engine* engine_;
    std::uint32_t tags_used_ = 0;
    std::uint32_t persistent_tags_used_ = 0;
    bool is_reproducible_;
    CpuState cpu_state_ = CpuState::unknown;
    mutable bool has_built_node_map_ = false;
    mutable Ref<const NodeMap> node_map_;
};

} // namespace moor::comm
