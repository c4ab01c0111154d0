#include "diagnose/explain.hpp"

#include "diagnose/gpu_path.hpp"
#include "diagnose/nic_usage.hpp"
#include "diagnose/node_lists.hpp"
#include "diagnose/rejected_rows.hpp"
#include "plan/providers.hpp"
#include "util/hostlist.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <map>

namespace moor::diagnose {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void add_secondary_rails(const planner::NetworkChoice& choice, Rows& rows)
{
    for (std::size_t rail = 1; rail < choice.rails().count(); ++rail) {
        const planner::Candidate& secondary = choice.rail(rail);
        const bool is_active = choice.rails().is_active(rail);
        if (choice.was_dead_at_start(rail)) {
            const char* role = is_active                           ? "shares the load"
                               : choice.rails().is_preferred(rail) ? "takes over"
                                                                   : "stands by";
            rows.push_back({"awaited", fmt::format("{} on {}: {} once it works", secondary.provider,
                                                   choice.network_of(secondary).name, role)});
            continue;
        }
        rows.push_back(
            {is_active ? "active" : "standby",
             fmt::format("{} on {}: {}", secondary.provider, choice.network_of(secondary).name,
                         is_active ? "as good, and shares the load" : secondary.why_ranked_lower)});
    }
}

std::string headline(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const std::string who = job.hypothetical ? "a job on " + job.nodes[0].name
                                             : quantity(job.placement.size(), "rank") + " on " +
                                                   quantity(job.nodes.size(), "node");
    if (choice.state() == planner::NetworkChoice::State::failed) {
        return who + ": no network";
    }
    if (choice.current() == nullptr) {
        return who + ": shared memory, no network needed";
    }
    return fmt::format("{}: provider {} on {}, {}", who, choice.provider(),
                       choice.network_of(*choice.current()).name,
                       choice.state() == planner::NetworkChoice::State::proved ? "proved" : "not yet probed");
}

// A cyclic layout gives a long list of ranks. Its start and its end are enough to show the pattern.
std::string shortened(const std::string& list)
{
    constexpr std::size_t longest = 28;
    const std::size_t cut = list.rfind(',', longest);
    if (list.size() <= longest + 10 || cut == std::string::npos) {
        return list;
    }
    return list.substr(0, cut) + ",..." + list.substr(list.rfind(','));
}

// Such as "0-1 (same PCIe switch), 2 (same NUMA node)".
std::string describe_gpus(const NicUse& use)
{
    std::map<std::optional<plan::Enclosure>, std::vector<int>> by_enclosure;
    for (const auto& [gpu, shared] : use.gpus) {
        by_enclosure[shared].push_back(gpu);
    }
    std::vector<std::string> parts;
    for (const auto& [shared, gpus] : by_enclosure) {
        parts.push_back(fold_numbers(gpus));
        if (shared) {
            parts.back() += shared == plan::Enclosure::machine ? " (not near)"
                                                               : fmt::format(" (same {})", name_of(*shared));
        }
    }
    return join(parts, ", ");
}

// Nodes that use the same NICs with the same CPUs and GPUs, and so share rows of the table.
struct NodeRowGroup {
    std::vector<std::string> names;
    std::vector<NicUse> uses;
    std::vector<IpAddress> last_addresses;
};

std::vector<NodeRowGroup> fold_nodes(const planner::NetworkChoice& choice)
{
    const plan::Job& job = choice.job();
    const auto uses = nic_uses(choice);
    std::vector<NodeRowGroup> groups;
    std::map<std::string, std::size_t> positions;
    for (std::size_t node = 0; node < uses.size(); ++node) {
        std::string key = uses.size() <= max_nodes_unfolded ? std::to_string(node) : "";
        for (const NicUse& use : uses[node]) {
            key += fmt::format("|{} {} {} {} {}", use.interface, use.device, use.ranks.size(),
                               use.cpus.text(), describe_gpus(use));
        }
        const auto [position, added] = positions.emplace(key, groups.size());
        if (added) {
            groups.push_back({{}, uses[node], std::vector<IpAddress>(uses[node].size())});
        }
        NodeRowGroup& group = groups[position->second];
        group.names.push_back(job.nodes[node].name);
        for (std::size_t nic = 0; nic < group.uses.size() && !added; ++nic) {
            const NicUse& use = uses[node][nic];
            group.uses[nic].ranks.insert(group.uses[nic].ranks.end(), use.ranks.begin(), use.ranks.end());
            group.last_addresses[nic] = use.address;
        }
    }
    return groups;
}

Rows node_rows(const planner::NetworkChoice& choice)
{
    constexpr std::size_t max_groups = 32;
    const auto or_dash = [](const std::string& cell) { return cell.empty() ? "-" : cell; };
    const bool with_ranks = !choice.job().hypothetical;
    std::vector<NodeRowGroup> groups = fold_nodes(choice);
    const bool with_gpus = std::ranges::any_of(groups, [](const NodeRowGroup& group) {
        return std::ranges::any_of(group.uses, [](const NicUse& use) { return !use.gpus.empty(); });
    });
    Rows rows = {{"nodes", "interface", "device", "address", with_ranks ? "ranks" : "", "CPUs"}};
    if (with_gpus) {
        rows.back().emplace_back("GPUs");
    }
    for (std::size_t index = 0; index < std::min(groups.size(), max_groups); ++index) {
        NodeRowGroup& group = groups[index];
        for (std::size_t nic = 0; nic < group.uses.size(); ++nic) {
            NicUse& use = group.uses[nic];
            const IpAddress& last = group.last_addresses[nic];
            std::ranges::sort(use.ranks);
            rows.push_back({nic == 0 ? fold_names(group.names) : "", or_dash(use.interface),
                            or_dash(use.device),
                            or_dash(use.address.host() + (last ? " ... " + last.host() : "")),
                            with_ranks ? or_dash(shortened(fold_numbers(use.ranks))) : "",
                            or_dash(shortened(use.cpus.text()))});
            if (with_gpus) {
                rows.back().push_back(or_dash(describe_gpus(use)));
            }
        }
    }
    if (groups.size() > max_groups) {
        rows.push_back(
            {fmt::format("and {} more kinds of node, which the JSON lists", groups.size() - max_groups)});
    }
    return rows;
}

// A variable that means nothing to Moor may belong to the library under the chosen provider, as UCX_TLS does.
std::vector<plan::SettingNote> notes_of(const planner::NetworkChoice& choice)
{
    const std::string core(plan::core_of(choice.provider()));
    std::vector<plan::SettingNote> notes = choice.job().policy.notes;
    for (plan::SettingNote& note : notes) {
        const bool is_bare_name = note.setting.find('=') == std::string::npos;
        if (!core.empty() && is_bare_name && lowercase(note.setting).starts_with(core + "_")) {
            note = {note.setting, true, fmt::format("read by the {} provider", core)};
        }
    }
    return notes;
}

void add_notes(const std::vector<plan::SettingNote>& notes, Rows& rows)
{
    for (const bool honoured : {true, false}) {
        std::vector<std::pair<std::string, std::vector<std::string>>> by_remark;
        for (const plan::SettingNote& note : notes) {
            if (note.honoured == honoured) {
                if (by_remark.empty() || by_remark.back().first != note.remark) {
                    by_remark.push_back({note.remark, {}});
                }
                by_remark.back().second.push_back(note.setting);
            }
        }
        for (const auto& [remark, settings] : by_remark) {
            rows.push_back({honoured ? "honoured" : "ignored",
                            join(settings, ", ") + (remark.empty() ? "" : ": " + remark)});
        }
    }
}

} // namespace

std::string explain_text(const planner::NetworkChoice& choice)
{
    Rows rows;
    if (const std::string path = describe_gpu_path(choice); !path.empty()) {
        rows.push_back({"GPU data", path});
    }
    add_secondary_rails(choice, rows);
    for (const std::string& row : rejected_rows(choice)) {
        rows.push_back({"rejected", row});
    }
    add_notes(notes_of(choice), rows);
    std::vector<std::string> phases;
    for (const plan::Phase& phase : choice.job().phases) {
        phases.push_back(fmt::format("{} {:.1f} ms", phase.name, seconds(phase.time) * 1000));
    }
    if (!phases.empty()) {
        rows.push_back({"start-up", join(phases, ", ")});
    }
    return headline(choice) + tabulate(node_rows(choice)) + tabulate(rows);
}

} // namespace moor::diagnose
