#include "diagnose/node_lists.hpp"

#include "util/codec.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::diagnose {

std::vector<NodesWithText> group_nodes(const plan::Job& job, const DescribeNode& describe)
{
    std::map<std::string, std::size_t> positions;
    std::vector<NodesWithText> groups;
    for (const plan::NodeRecord& node : job.nodes) {
        if (const std::string text = describe(node); !text.empty()) {
            const auto [position, added] = positions.emplace(text, groups.size());
            if (added) {
                groups.push_back({text, {}});
            }
            groups[position->second].names.push_back(node.name);
        }
    }
    return groups;
}

std::string list_by_node(const plan::Job& job, const char* verb, const DescribeNode& describe)
{
    std::string lines;
    const auto groups = group_nodes(job, describe);
    for (std::size_t index = 0; index < std::min(groups.size(), max_lines); ++index) {
        const auto& [text, names] = groups[index];
        lines += fmt::format("\n  {} {} {}", fold_names(names), verb, text);
    }
    return groups.size() > max_lines ? lines + "\n  and so on" : lines;
}

std::string nodes_that(const plan::Job& job, const std::function<bool(const plan::NodeRecord&)>& matches)
{
    const auto groups =
        group_nodes(job, [&](const plan::NodeRecord& node) { return matches(node) ? "yes" : ""; });
    return groups.empty() ? "" : fold_names(groups[0].names);
}

std::string all_names(const plan::Job& job)
{
    return nodes_that(job, [](const plan::NodeRecord&) { return true; });
}

std::string list_provider_hints(const plan::Job& job)
{
    return list_by_node(job, "reports:", [](const plan::NodeRecord& node) { return node.provider_hint; });
}

std::string list_interfaces(const plan::Job& job)
{
    const bool exact = job.nodes.size() <= max_nodes_unfolded;
    return list_by_node(job, "has", [&](const plan::NodeRecord& node) {
        std::vector<std::string> entries;
        for (const plan::Interface& interface : node.interfaces) {
            std::string entry = interface.label();
            if (!interface.addresses.empty()) {
                entry += " " + (exact ? interface.addresses[0] : interface.addresses[0].subnet()).text();
            }
            if (interface.state != plan::LinkState::up) {
                entry += fmt::format(" ({})", name_of(interface.state));
            } else if (interface.addresses.empty()) {
                entry += " (no address)";
            }
            entries.push_back(entry);
        }
        return entries.empty() ? "no interface" : join(entries, ", ");
    });
}

std::string names_in(const plan::Job& job, const NodeSet& nodes)
{
    std::vector<std::string> names;
    for (const NodeId node : nodes) {
        names.push_back(job.nodes[plan::index_of(node)].name);
    }
    return fold_names(names);
}

} // namespace moor::diagnose
