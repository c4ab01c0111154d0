// A job's nodes and the ranks on each, as plain data.
#pragma once

#include "plan/placement.hpp"

#include <string>
#include <vector>

namespace moor::hub {

struct JobLayout {
    std::vector<std::string> node_names; // by NodeId
    plan::Placement placement;

    std::size_t node_count() const { return node_names.size(); }
    const std::string& name_of(NodeId node) const { return node_names.at(plan::index_of(node)); }

    // All node ids, in ascending order.
    std::vector<NodeId> nodes() const
    {
        std::vector<NodeId> ids(node_count());
        for (std::uint32_t index = 0; index < ids.size(); index++) {
            ids[index] = NodeId{index};
        }
        return ids;
    }
};

} // namespace moor::hub
