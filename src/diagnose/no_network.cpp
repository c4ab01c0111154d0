#include "diagnose/no_network.hpp"

#include "plan/rxm_pools.hpp"
#include "planner/score.hpp"
#include "util/codec.hpp"
#include "util/hostlist.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::diagnose {
namespace {

constexpr std::size_t most_lines = 12;

// The names of the nodes that `describe` says the same of, in the order of the nodes. It may say nothing.
template <class Describe>
std::vector<std::pair<std::string, std::vector<std::string>>> group_nodes(const plan::Job& job,
                                                                          Describe describe)
{
    std::map<std::string, std::size_t> positions;
    std::vector<std::pair<std::string, std::vector<std::string>>> groups;
    for (const plan::NodeRecord& node : job.nodes) {
        if (const std::string text = describe(node); !text.empty()) {
            const auto [position, added] = positions.emplace(text, groups.size());
            if (added) {
                groups.push_back({text, {}});
            }
            groups[position->second].second.push_back(node.name);
        }
    }
    return groups;
}

template <class Describe>
std::string list_by_node(const plan::Job& job, const char* verb, Describe describe)
{
    std::string lines;
    const auto groups = group_nodes(job, describe);
    for (std::size_t index = 0; index < std::min(groups.size(), most_lines); ++index) {
        const auto& [text, names] = groups[index];
        lines += fmt::format("\n  {} {} {}", fold_names(names), verb, text);
    }
    return groups.size() > most_lines ? lines + "\n  and so on" : lines;
}

template <class Lacks>
std::string nodes_that(const plan::Job& job, Lacks lacks)
{
    const auto groups =
        group_nodes(job, [&](const plan::NodeRecord& node) { return lacks(node) ? "yes" : ""; });
    return groups.empty() ? "" : fold_names(groups[0].second);
}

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
    for (std::size_t index = 0; index < std::min(groups.size(), most_lines); ++index) {
        lines.push_back(fmt::format("on {}: {}", fold_names(groups[index].second), groups[index].first));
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
    text += list_remarks(job);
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

std::string all_names(const plan::Job& job)
{
    return nodes_that(job, [](const plan::NodeRecord&) { return true; });
}

std::string list_remarks(const plan::Job& job)
{
    return list_by_node(job, "reports:", [](const plan::NodeRecord& node) { return node.provider_hint; });
}

std::string list_interfaces(const plan::Job& job)
{
    const bool exact = job.nodes.size() <= most_nodes_unfolded;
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

// A node that is short of locked memory may open its endpoint, and then simply never answer.
std::optional<plan::Finding> blame_lock_limits(const plan::Job& job, const plan::RoundResult& round)
{
    const auto limit_of = [](const plan::NodeRecord& node) { // it matters only where a device can be opened
        const auto opens = [](const plan::Interface& one) {
            return one.device && one.device->inaccessible_file.empty();
        };
        return std::ranges::any_of(node.interfaces, opens) ? node.lock_limit.value_or(UINT64_MAX)
                                                           : UINT64_MAX;
    };
    const std::uint64_t lowest = limit_of(*std::ranges::min_element(job.nodes, {}, limit_of));
    const std::uint64_t highest = limit_of(*std::ranges::max_element(job.nodes, {}, limit_of));
    const std::optional<plan::FailedTrial>& trial = round.votes.at(0).trial;
    const bool ran_out = trial && trial->error == ENOMEM;
    if (lowest == UINT64_MAX || (trial && !ran_out)) {
        return std::nullopt;
    }
    const std::string poorest =
        nodes_that(job, [&](const plan::NodeRecord& node) { return limit_of(node) == lowest; });
    const int peers = job.placement.size();
    const bool is_short =
        ran_out || lowest < static_cast<std::uint64_t>(plan::fit_rxm_pools(lowest, peers).need);
    if (is_short && plan::core_of(round.provider) == "verbs") {
        return plan::lack_of_locked_memory("a rank on " + poorest, lowest, peers);
    }
    if (!trial && round.provider.ends_with("ofi_rxm") &&
        plan::fit_rxm_pools(lowest, peers).buffer_size != plan::fit_rxm_pools(highest, peers).buffer_size) {
        return plan::unequal_locked_memory(poorest, lowest);
    }
    return std::nullopt;
}

std::string no_network_message(const plan::Job& job, const planner::Ranking& ranking)
{
    for (const auto describe : {describe_errors, describe_missing_interface, describe_missing_provider}) {
        if (std::string text = describe(job); !text.empty()) {
            return text;
        }
    }

    // What the user ruled out is no news to them.
    std::vector<std::vector<std::string>> rows;
    for (const planner::Rejection& rejection : planner::rejections(job, ranking)) {
        if (rows.size() < most_lines && !rejection.reason.starts_with("not selected")) {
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
