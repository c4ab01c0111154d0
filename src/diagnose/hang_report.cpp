#include "diagnose/hang_report.hpp"

#include "util/hostlist.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace moor::diagnose {
namespace {

constexpr std::size_t max_groups = 16;
constexpr std::size_t max_cycle_shown = 8;
constexpr std::size_t max_list_length = 60;

// The nodes' states, indexed by rank.
class RankTable {
public:
    explicit RankTable(std::span<const rpc::NodeState> nodes)
    {
        for (const rpc::NodeState& node : nodes) {
            for (const rpc::RankState& state : node.ranks) {
                rows_.push_back({&state, &node.name});
            }
        }
        std::ranges::sort(rows_, {}, [](const Row& row) { return row.state->rank; });
    }

    Rank size() const { return static_cast<Rank>(rows_.size()); }
    const rpc::RankState& operator[](Rank rank) const { return *rows_[rank].state; }

    // The peer of a blocked rank's first pending message, if that is a rank of this job.
    std::optional<Rank> awaited_by(Rank rank) const
    {
        const rpc::RankState& state = (*this)[rank];
        if (state.activity != rpc::Activity::blocked || state.pending.empty()) {
            return std::nullopt;
        }
        const rpc::PendingMessage& first = state.pending.front();
        const bool is_known = !first.is_in_other_job && first.peer >= 0 && first.peer < size();
        return is_known ? std::optional(first.peer) : std::nullopt;
    }

    // "ranks 2-5 on n[2-3]". The ranks must be in ascending order.
    std::string name(const std::vector<Rank>& ranks) const
    {
        std::set<std::string> nodes;
        for (const Rank rank : ranks) {
            nodes.insert(*rows_[rank].node);
        }
        std::string numbers = fold_numbers(ranks);
        if (numbers.size() > max_list_length) {
            numbers = fmt::format("{},... ({} in all)",
                                  numbers.substr(0, numbers.rfind(',', max_list_length)), ranks.size());
        }
        const std::string names = fold_names(std::vector(nodes.begin(), nodes.end()));
        return fmt::format("rank{} {} on {}", ranks.size() == 1 ? "" : "s", numbers,
                           names.size() > max_list_length ? fmt::format("{} nodes", nodes.size()) : names);
    }

private:
    struct Row {
        const rpc::RankState* state;
        const std::string* node;
    };

    std::vector<Row> rows_;
};

std::string describe_tag(const rpc::PendingMessage& pending)
{
    return pending.tag ? fmt::format("tag {}", *pending.tag) : "any tag";
}

std::string describe_peer(const rpc::PendingMessage& pending)
{
    if (pending.peer == rpc::PendingMessage::any_source) {
        return "any rank";
    }
    return fmt::format("rank {}{}", pending.peer, pending.is_in_other_job ? " of another job" : "");
}

// "in MPI_Recv, from rank 3, tag 7, on MPI_COMM_WORLD". An empty peer is left out.
std::string describe_activity(const rpc::RankState& state, const std::string& peer)
{
    switch (state.activity) {
    case rpc::Activity::running:
        return "running, outside MPI or without having to wait";
    case rpc::Activity::stopped:
        return "stopped, by a signal or a debugger";
    case rpc::Activity::absent:
        return "not yet in MPI_Init";
    case rpc::Activity::finished:
        return "past MPI_Finalize";
    case rpc::Activity::unknown:
        return "unknown, since the node's agent does not answer";
    default:
        break;
    }
    std::string call = fmt::format("{} {}", state.activity == rpc::Activity::polling ? "polling with" : "in",
                                   state.call.empty() ? "MPI" : state.call);
    if (state.pending.empty()) {
        return call;
    }
    const rpc::PendingMessage& first = state.pending.front();
    if (first.is_collective) {
        return fmt::format("{}, on {}", call, printable(first.communicator));
    }
    return fmt::format("{}{}, {}, on {}{}", call,
                       peer.empty() ? "" : fmt::format(", {} {}", first.is_send ? "to" : "from", peer),
                       describe_tag(first), printable(first.communicator),
                       state.pending_count > 1 ? ", among other messages" : "");
}

std::string describe_activity(const rpc::RankState& state)
{
    return describe_activity(state, state.pending.empty() ? "" : describe_peer(state.pending.front()));
}

using Groups = std::map<std::string, std::vector<Rank>>;

// Ranks fold together if they wait for the same rank, or else for one at the same distance.
Groups fold_ranks(const RankTable& table)
{
    Groups alike;
    for (Rank rank = 0; rank < table.size(); rank++) {
        alike[describe_activity(table[rank])].push_back(rank);
    }
    Groups folded;
    Groups shifted;
    for (auto& [text, ranks] : alike) {
        const std::optional<Rank> peer = table.awaited_by(ranks.front());
        if (ranks.size() > 1 || !peer || *peer == ranks.front()) {
            folded[text] = std::move(ranks);
        } else {
            const std::string distance = fmt::format("its own rank {} {}", *peer > ranks.front() ? '+' : '-',
                                                     std::abs(*peer - ranks.front()));
            shifted[describe_activity(table[ranks.front()], distance)].push_back(ranks.front());
        }
    }
    for (auto& [text, ranks] : shifted) {
        std::ranges::sort(ranks);
        folded[ranks.size() > 1 ? text : describe_activity(table[ranks.front()])] = ranks;
    }
    return folded;
}

std::vector<Rank> cycle_in(const RankTable& table)
{
    constexpr Rank not_reached = -1;
    std::vector<Rank> reached_from(table.size(), not_reached);
    for (Rank start = 0; start < table.size(); start++) {
        std::vector<Rank> chain;
        std::optional<Rank> next = start;
        for (; next && reached_from[*next] == not_reached; next = table.awaited_by(*next)) {
            reached_from[*next] = start;
            chain.push_back(*next);
        }
        if (!next || reached_from[*next] != start) {
            continue;
        }
        chain.erase(chain.begin(), std::ranges::find(chain, *next));
        const std::string first = describe_activity(table[chain.front()]);
        if (std::ranges::any_of(chain, [&](Rank rank) {
                return !table[rank].pending.front().is_collective || describe_activity(table[rank]) != first;
            })) {
            std::rotate(chain.begin(), std::ranges::min_element(chain), chain.end());
            return chain;
        }
    }
    return {};
}

// There are outliers only if at least two thirds of the ranks do the same.
std::vector<Rank> outliers_in(const RankTable& table)
{
    Groups kinds;
    for (Rank rank = 0; rank < table.size(); rank++) {
        kinds[describe_activity(table[rank], "")].push_back(rank);
    }
    const auto usual =
        std::ranges::max_element(kinds, {}, [](const auto& kind) { return kind.second.size(); });
    if (usual == kinds.end() || 3 * std::ssize(usual->second) < 2 * std::int64_t{table.size()}) {
        return {};
    }
    std::vector<Rank> outliers;
    for (Rank rank = 0; rank < table.size(); rank++) {
        if (!std::ranges::binary_search(usual->second, rank)) {
            outliers.push_back(rank);
        }
    }
    return outliers;
}

std::string describe_cycle(const std::vector<Rank>& cycle)
{
    std::string text;
    for (std::size_t index = 0; index < cycle.size(); index++) {
        if (index < max_cycle_shown - 1 || index + 1 == cycle.size()) {
            text += fmt::format("{} -> ", cycle[index]);
        } else if (index == max_cycle_shown - 1) {
            text += "... -> ";
        }
    }
    return fmt::format("a cycle, in which each rank waits for the next: {}{}", text, cycle.front());
}

} // namespace

std::optional<rpc::Hang> find_hang(std::span<const rpc::NodeState> nodes)
{
    constexpr std::array connecting_calls = {"MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_join",
                                             "MPI_Comm_spawn", "MPI_Comm_spawn_multiple"};
    rpc::Hang hang = {.blocked_for = Duration::max()};
    for (const rpc::NodeState& node : nodes) {
        for (const rpc::RankState& state : node.ranks) {
            if (!state.is_stalled ||
                std::ranges::find(connecting_calls, state.call) != connecting_calls.end()) {
                return std::nullopt;
            }
            const bool is_disconnecting =
                state.pending.empty() &&
                (state.call == "MPI_Comm_disconnect" ||
                 (state.call == "MPI_Finalize" && state.activity == rpc::Activity::blocked));
            hang.needs_other_jobs |=
                is_disconnecting || std::ranges::any_of(state.pending, &rpc::PendingMessage::is_in_other_job);
            hang.blocked_for = std::min(hang.blocked_for, state.blocked_for);
        }
    }
    hang.details = describe_waits(nodes);
    for (const std::string& hint : find_hints(nodes)) {
        hang.details += "\n  " + hint;
    }
    return hang;
}

std::string describe_waits(std::span<const rpc::NodeState> nodes)
{
    const RankTable table(nodes);
    std::vector<std::pair<std::vector<Rank>, std::string>> groups;
    for (auto& [text, ranks] : fold_ranks(table)) {
        groups.emplace_back(std::move(ranks), text);
    }
    std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.first.size(); });
    std::vector<Rank> rest;
    for (; groups.size() > max_groups; groups.pop_back()) {
        rest.insert(rest.end(), groups.back().first.begin(), groups.back().first.end());
    }
    std::ranges::sort(groups);
    if (!rest.empty()) {
        std::ranges::sort(rest);
        groups.emplace_back(rest, "in other waits; `moorctl status --json` lists them all");
    }

    std::vector<std::vector<std::string>> rows;
    rows.reserve(groups.size());
    for (const auto& [ranks, text] : groups) {
        rows.push_back({table.name(ranks), text});
    }
    return tabulate(rows);
}

std::vector<Rank> find_cycle(std::span<const rpc::NodeState> nodes)
{
    return cycle_in(RankTable(nodes));
}

std::vector<Rank> find_outlier_ranks(std::span<const rpc::NodeState> nodes)
{
    return outliers_in(RankTable(nodes));
}

std::vector<std::string> find_hints(std::span<const rpc::NodeState> nodes)
{
    const RankTable table(nodes);
    std::vector<std::string> hints;
    if (const std::vector<Rank> outliers = outliers_in(table); outliers.size() == 1) {
        hints.push_back(fmt::format("the odd one out is {}, {}", table.name(outliers),
                                    describe_activity(table[outliers.front()])));
    } else if (!outliers.empty()) {
        hints.push_back("the odd ones out are " + table.name(outliers));
    }
    if (const std::vector<Rank> cycle = cycle_in(table); !cycle.empty()) {
        hints.push_back(describe_cycle(cycle));
    }

    std::string near_miss;
    std::string wait_for_finalized;
    for (Rank rank = 0; rank < table.size(); rank++) {
        if (const auto& held = table[rank].unexpected; held && near_miss.empty()) {
            near_miss =
                fmt::format("rank {} holds a message that it has not asked for: from {}, {}, on {}", rank,
                            describe_peer(*held), describe_tag(*held), printable(held->communicator));
        }
        const std::optional<Rank> peer = table.awaited_by(rank);
        if (peer && table[*peer].activity == rpc::Activity::finalizing && wait_for_finalized.empty()) {
            wait_for_finalized =
                fmt::format("rank {} waits for rank {}, which has gone on to finalize", rank, *peer);
        }
    }
    add_once(hints, near_miss);
    add_once(hints, wait_for_finalized);
    return hints;
}

std::string describe_hang(const rpc::Hang& hang)
{
    return fmt::format(
        "every rank has been blocked for {:.0f} s, and nothing has moved; the job is left running{}\n"
        "  likely cause: a deadlock in the program\n"
        "  try: a debugger on those ranks; MOOR_STALL_REPORT sets when this is reported",
        seconds(hang.blocked_for), hang.details);
}

void JobTreeHangs::forget(std::uint64_t key)
{
    entries_.erase(key);
    for (auto& [other, entry] : entries_) {
        entry.is_confirmed = false;
    }
    has_reported_ = false;
}

std::optional<std::string> JobTreeHangs::add(std::uint64_t key, rpc::Hang hang, std::span<const Job> jobs)
{
    const auto known = entries_.find(key);
    if (known == entries_.end() || known->second.hang.packets != hang.packets) {
        forget(key);
        entries_[key] = {std::move(hang)};
        return std::nullopt;
    }
    known->second.is_confirmed = true;

    rpc::Hang all = {.blocked_for = Duration::max()};
    for (const Job& job : jobs) {
        const auto entry = entries_.find(job.key);
        if (entry == entries_.end() || !entry->second.is_confirmed) {
            return std::nullopt;
        }
        all.blocked_for = std::min(all.blocked_for, entry->second.hang.blocked_for);
        all.details += "\n  in " + job.name + ":" + entry->second.hang.details;
    }
    return std::exchange(has_reported_, true) ? std::nullopt : std::optional(describe_hang(all));
}

} // namespace moor::diagnose
