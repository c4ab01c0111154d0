// The mapping of a job's ranks to its nodes.
#pragma once

#include "util/ids.hpp"

#include <span>
#include <vector>

namespace moor::plan {

constexpr std::size_t index_of(NodeId node)
{
    return static_cast<std::size_t>(node);
}

// Where one rank runs.
struct Location {
    NodeId node = {};
    int local_rank = 0; // its index among the node's ranks, in ascending order

    friend bool operator==(const Location&, const Location&) = default;
};

// A run-length encoding. Block, cyclic and plane layouts take a few words at any size. An irregular layout
// takes one Run for each regular stretch.
class Placement {
public:
    // `counts[n]` consecutive ranks on node n.
    static Placement blocks(std::span<const int> counts);

    // Rank r on `nodes[r]`.
    static Placement of(std::span<const NodeId> nodes);

    Rank size() const;
    std::size_t node_count() const; // counts up to the last node that has a rank
    Location location_of(Rank rank) const;
    std::vector<Rank> ranks_on(NodeId node) const;
    std::vector<std::vector<Rank>> ranks_by_node() const;

    void check() const;
    void fields(auto& visit) { visit("runs", runs_); }

private:
    // A round-robin stretch: `each` ranks go to each of `nodes` consecutive nodes, and that is repeated
    // `turns` times.
    struct Run {
        Rank first_rank = 0;
        std::uint32_t first_node = 0;
        int first_local = 0; // the first local rank, which is the same on all of the run's nodes
        int nodes = 1;
        int each = 1;
        int turns = 1;

        // Appends the ranks that the run puts on node `first_node + position`.
        void list_ranks(int position, std::vector<Rank>& ranks) const;

        void fields(auto& visit)
        {
            visit("first_rank", first_rank);
            visit("first_node", first_node);
            visit("first_local", first_local);
            visit("nodes", nodes);
            visit("each", each);
            visit("turns", turns);
        }
    };

    void append(std::uint32_t node, int first_local, int count);
    void merge_last_run();

    std::vector<Run> runs_;
};

} // namespace moor::plan
