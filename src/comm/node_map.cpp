#include "comm/node_map.hpp"

#include <algorithm>
#include <numeric>

namespace moor::comm {

NodeMap::NodeMap(std::span<const Rank> node_of, Rank node_count, Rank self)
    : ranks(node_of.size()), positions(node_of.size()), starts(node_count + 1), own_node(node_of[self])
{
    for (const Rank node : node_of) {
        starts[node + 1]++;
    }
    max_node_size = *std::max_element(starts.begin(), starts.end());
    std::partial_sum(starts.begin(), starts.end(), starts.begin());

    std::vector<Rank> next_position = starts;
    for (Rank rank = 0; rank < std::ssize(node_of); rank++) {
        const Rank position = next_position[node_of[rank]]++;
        if (position == starts[node_of[rank]]) {
            leaders.push_back(rank);
        }
        ranks[position] = rank;
        positions[rank] = position;
        is_in_order &= position == rank;
    }
}

Rank NodeMap::node_at(Rank position) const
{
    return static_cast<Rank>(std::upper_bound(starts.begin(), starts.end(), position) - starts.begin()) - 1;
}

} // namespace moor::comm
