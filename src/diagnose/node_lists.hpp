// Lists of a job's nodes for messages. Nodes of which the same is said share a line, so that a large job's
// message stays short.
#pragma once

#include "plan/job.hpp"

#include <functional>
#include <set>

namespace moor::diagnose {

using NodeSet = std::set<NodeId>;
using DescribeNode = std::function<std::string(const plan::NodeRecord&)>;

// A job of up to this many nodes shows each node by itself.
constexpr std::size_t max_nodes_unfolded = 4;

// The most lines of one list in a message.
constexpr std::size_t max_lines = 12;

struct NodesWithText {
    std::string text;
    std::vector<std::string> names;
};

// Groups the nodes by the text that `describe` returns for them, and leaves out those with an empty text.
std::vector<NodesWithText> group_nodes(const plan::Job& job, const DescribeNode& describe);

// A line "NODES VERB TEXT" for each such group. Each line of these three starts with a newline.
std::string list_by_node(const plan::Job& job, const char* verb, const DescribeNode& describe);
std::string list_interfaces(const plan::Job& job);
std::string list_provider_hints(const plan::Job& job);

// These return a host list such as "n[1-3,7]", which is empty for no nodes.
std::string nodes_that(const plan::Job& job, const std::function<bool(const plan::NodeRecord&)>& matches);
std::string names_in(const plan::Job& job, const NodeSet& nodes);
std::string all_names(const plan::Job& job);

} // namespace moor::diagnose
