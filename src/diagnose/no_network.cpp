#include "diagnose/no_network.hpp"

#include "diagnose/node_lists.hpp"
#include "plan/provider_fit.hpp"
#include "planner/rejection.hpp"
#include "util/hostlist.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

namespace moor::diagnose {
namespace {

std::string did_you_mean(const plan::Selector& selector, const std::vector<std::string>& known)
{
    for (const std::string& term : selector.wanted) {
        std::vector<std::string> layers = split(term, ";");
        for (std::string& layer : layers) {
            const std::string meant = closest_match(layer, known);
            layer = meant.empty() ? layer : meant;
        }
        if (const std::string meant = join(layers, ";"); meant != term) {
            return fmt::format("\n  did you mean {}?", meant);
        }
    }
    return "";
}

std::string describe_errors(const plan::Job& job)
{
    if (!job.policy.errors.empty()) {
        return join(job.policy.errors, "\n  ");
    }
    const auto groups = group_nodes(job, [](const plan::NodeRecord& node) { return node.error; });
    std::vector<std::string> lines;
    for (std::size_t index = 0; index < std::min(groups.size(), max_lines); ++index) {
        lines.push_back(fmt::format("on {}: {}", fold_names(groups[index].names), groups[index].text));
    }
    return join(lines, "\n  ");
}

std::string describe_missing_provider(const plan::Job& job)
{
    const std::string where = nodes_that(job, [](const plan::NodeRecord& node) {
        return std::ranges::none_of(node.stacks, [](const plan::ProviderStack& stack) {
            return stack.match.verdict == plan::Verdict::allowed;
        });
    });
    if (where.empty()) {
        return "";
    }
    const plan::Selector& selector = job.policy.providers;
    std::string text = selector.empty() || selector.preference_only
                           ? fmt::format("libfabric offers no provider that Moor can use on {}", where)
                           : fmt::format("no provider on {} matches {}", where, selector.origin);
    std::vector<std::string> layers = plan::known_layers();
    text += list_by_node(job, "can use", [&](const plan::NodeRecord& node) {
        std::vector<std::string> names;
        for (const plan::ProviderStack& stack : node.stacks) {
            names.push_back(stack.provider +
                            (stack.match.verdict == plan::Verdict::denied ? " (denied by the site)" : ""));
            add_once(layers, std::string(plan::core_of(stack.provider)));
        }
        return names.empty() ? "none" : join(names, ", ");
    });
    text += list_provider_hints(job);
    if (!std::ranges::all_of(selector.wanted, plan::crosses_nodes)) {
        text += "\n  likely cause: libfabric's shared memory works only within a node, and Moor has its own";
    }
    return text + did_you_mean(selector, layers) + "\n  try: name one of those, or leave the choice to Moor";
}

std::string describe_missing_interface(const plan::Job& job)
{
    const plan::Selector& selector = job.policy.interfaces;
    const std::string where = nodes_that(job, [](const plan::NodeRecord& node) {
        return std::ranges::none_of(node.interfaces, [](const plan::Interface& one) {
            return one.match.verdict == plan::Verdict::allowed;
        });
    });
    if (where.empty()) {
        return "";
    }
    std::vector<std::string> known;
    bool denied = false;
    for (plan::Interface interface : job.nodes[0].interfaces) {
        add_once(known, interface.name);
        add_once(known, interface.device ? interface.device->name : "");
        denied |= interface.match.verdict == plan::Verdict::denied &&
                  plan::match_policy(interface, selector, {}).verdict == plan::Verdict::allowed;
    }
    if (denied || selector.empty()) {
        return fmt::format(
            "{} rules out {} on {}{}\n  try: another interface, or ask the site's administrator",
            job.policy.deny.origin, selector.empty() ? "every interface" : selector.origin, where,
            list_interfaces(job));
    }
    return fmt::format(
        "no interface on {} matches {}{}{}\n  try: name one that every node has, or leave the choice to Moor",
        where, selector.origin, list_interfaces(job), did_you_mean(selector, known));
}

} // namespace

std::string no_network_message(const plan::Job& job, const planner::Ranking& ranking)
{
    for (const auto describe : {describe_errors, describe_missing_interface, describe_missing_provider}) {
        if (std::string text = describe(job); !text.empty()) {
            return text;
        }
    }

    // Leave out what the user's own selectors ruled out.
    std::vector<std::vector<std::string>> rows;
    for (const planner::Rejection& rejection : planner::rejections(job, ranking)) {
        if (rows.size() < max_lines && !rejection.reason.starts_with("not selected")) {
            rows.push_back({rejection.subject, rejection.reason});
        }
    }
    std::vector<std::string> limits;
    add_once(limits, job.policy.interfaces.preference_only ? "" : job.policy.interfaces.origin);
    add_once(limits, job.policy.providers.preference_only ? "" : job.policy.providers.origin);
    return fmt::format(
        "there is no network for {}{}{}{}\n  try: {}", all_names(job),
        limits.empty() ? "" : " with " + join(limits, " and "), tabulate(rows), list_interfaces(job),
        limits.empty() ? "give every node an interface that is up, with an address of its own"
                       : "name an interface that works on every node, or leave the choice to Moor");
}

} // namespace moor::diagnose
