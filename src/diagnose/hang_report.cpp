#include "diagnose/hang_report.hpp"

#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <set>

namespace moor::diagnose {
namespace {

constexpr std::size_t most_groups = 16;
constexpr std::size_t most_cycle_shown = 8;
constexpr std::size_t longest_list = 60;

// The census by rank.
class Crowd {
public:
    explicit Crowd(std::span<const rpc::NodeState> nodes)
    {
        for (const rpc::NodeState& node : nodes) {
            for (const rpc::RankState& state : node.ranks) {
                members_.push_back({&state, &node.name});
            }
        }
        std::ranges::sort(members_, {}, [](const Member& member) { return member.state->rank; });
    }

    Rank size() const { return static_cast<Rank>(members_.size()); }
    const rpc::RankState& operator[](Rank rank) const { return *members_[rank].state; }

    // The rank of this job that it waits for first.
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

    // "ranks 2-5 on n[2-3]". They must ascend.
    std::string name(const std::vector<Rank>& ranks) const
    {
        std::set<std::string> nodes;
        for (const Rank rank : ranks) {
            nodes.insert(*members_[rank].node);
        }
        std::string numbers = fold_numbers(ranks);
        if (numbers.size() > longest_list) {
            numbers = fmt::format("{},... ({} in all)", numbers.substr(0, numbers.rfind(',', longest_list)),
                                  ranks.size());
        }
        const std::string names = fold_names(std::vector(nodes.begin(), nodes.end()));
        return fmt::format("rank{} {} on {}", ranks.size() == 1 ? "" : "s", numbers,
                           names.size() > longest_list ? fmt::format("{} nodes", nodes.size()) : names);
    }

private:
    struct Member {
        const rpc::RankState* state;
        const std::string* node;
    };

    std::vector<Member> members_;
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
Groups fold_ranks(const Crowd& crowd)
{
    Groups alike;
    for (Rank rank = 0; rank < crowd.size(); rank++) {
        alike[describe_activity(crowd[rank])].push_back(rank);
    }
    Groups folded;
    Groups shifted;
    for (auto& [text, ranks] : alike) {
        const std::optional<Rank> peer = crowd.awaited_by(ranks.front());
        if (ranks.size() > 1 || !peer || *peer == ranks.front()) {
            folded[text] = std::move(ranks);
        } else {
            const std::string distance = fmt::format("its own rank {} {}", *peer > ranks.front() ? '+' : '-',
                                                     std::abs(*peer - ranks.front()));
            shifted[describe_activity(crowd[ranks.front()], distance)].push_back(ranks.front());
        }
    }
    for (auto& [text, ranks] : shifted) {
        std::ranges::sort(ranks);
        folded[ranks.size() > 1 ? text : describe_activity(crowd[ranks.front()])] = ranks;
    }
    return folded;
}

std::vector<Rank> cycle_in(const Crowd& crowd)
{
    constexpr Rank nobody = -1;
    std::vector<Rank> reached_from(crowd.size(), nobody);
    for (Rank start = 0; start < crowd.size(); start++) {
        std::vector<Rank> trail;
        std::optional<Rank> next = start;
        for (; next && reached_from[*next] == nobody; next = crowd.awaited_by(*next)) {
            reached_from[*next] = start;
            trail.push_back(*next);
        }
        if (!next || reached_from[*next] != start) {
            continue;
        }
        trail.erase(trail.begin(), std::ranges::find(trail, *next));
        const std::string first = describe_activity(crowd[trail.front()]);
        if (std::ranges::any_of(trail, [&](Rank rank) {
                return !crowd[rank].pending.front().is_collective || describe_activity(crowd[rank]) != first;
            })) {
            std::rotate(trail.begin(), std::ranges::min_element(trail), trail.end());
            return trail;
        }
    }
    return {};
}

std::vector<Rank> odd_ranks_in(const Crowd& crowd)
{
    Groups kinds;
    for (Rank rank = 0; rank < crowd.size(); rank++) {
        kinds[describe_activity(crowd[rank], "")].push_back(rank);
    }
    const auto usual =
        std::ranges::max_element(kinds, {}, [](const auto& kind) { return kind.second.size(); });
    if (usual == kinds.end() || 3 * std::ssize(usual->second) < 2 * std::int64_t{crowd.size()}) {
        return {};
    }
    std::vector<Rank> odd;
    for (Rank rank = 0; rank < crowd.size(); rank++) {
        if (!std::ranges::binary_search(usual->second, rank)) {
            odd.push_back(rank);
        }
    }
    return odd;
}

std::string describe_cycle(const std::vector<Rank>& cycle)
{
    std::string text;
    for (std::size_t index = 0; index < cycle.size(); index++) {
        if (index < most_cycle_shown - 1 || index + 1 == cycle.size()) {
            text += fmt::format("{} -> ", cycle[index]);
        } else if (index == most_cycle_shown - 1) {
            text += "... -> ";
        }
    }
    return fmt::format("a cycle, in which each rank waits for the next: {}{}", text, cycle.front());
}

} // namespace

std::optional<rpc::Hang> find_hang(std::span<const rpc::NodeState> nodes)
{
    constexpr std::array meetings = {"MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_join", "MPI_Comm_spawn",
                                     "MPI_Comm_spawn_multiple"};
    rpc::Hang standstill = {.blocked_for = Duration::max()};
    for (const rpc::NodeState& node : nodes) {
        for (const rpc::RankState& state : node.ranks) {
            if (!state.is_stalled || std::ranges::find(meetings, state.call) != meetings.end()) {
                return std::nullopt;
            }
            const bool is_parting =
                state.pending.empty() &&
                (state.call == "MPI_Comm_disconnect" ||
                 (state.call == "MPI_Finalize" && state.activity == rpc::Activity::blocked));
            standstill.needs_other_jobs |=
                is_parting || std::ranges::any_of(state.pending, &rpc::PendingMessage::is_in_other_job);
            standstill.blocked_for = std::min(standstill.blocked_for, state.blocked_for);
        }
    }
    standstill.details = describe_waits(nodes);
    for (const std::string& clue : find_hints(nodes)) {
        standstill.details += "\n  " + clue;
    }
    return standstill;
}

std::string describe_waits(std::span<const rpc::NodeState> nodes)
{
    const Crowd crowd(nodes);
    std::vector<std::pair<std::vector<Rank>, std::string>> groups;
    for (auto& [text, ranks] : fold_ranks(crowd)) {
        groups.emplace_back(std::move(ranks), text);
    }
    std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.first.size(); });
    std::vector<Rank> rest;
    for (; groups.size() > most_groups; groups.pop_back()) {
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
        rows.push_back({crowd.name(ranks), text});
    }
    return tabulate(rows);
}

std::vector<Rank> find_cycle(std::span<const rpc::NodeState> nodes)
{
    return cycle_in(Crowd(nodes));
}

std::vector<Rank> find_outlier_ranks(std::span<const rpc::NodeState> nodes)
{
    return odd_ranks_in(Crowd(nodes));
}

std::vector<std::string> find_hints(std::span<const rpc::NodeState> nodes)
{
    const Crowd crowd(nodes);
    std::vector<std::string> clues;
    if (const std::vector<Rank> odd = odd_ranks_in(crowd); odd.size() == 1) {
        clues.push_back(
            fmt::format("the odd one out is {}, {}", crowd.name(odd), describe_activity(crowd[odd.front()])));
    } else if (!odd.empty()) {
        clues.push_back("the odd ones out are " + crowd.name(odd));
    }
    if (const std::vector<Rank> cycle = cycle_in(crowd); !cycle.empty()) {
        clues.push_back(describe_cycle(cycle));
    }

    std::string near_miss;
    std::string in_vain;
    for (Rank rank = 0; rank < crowd.size(); rank++) {
        if (const auto& held = crowd[rank].unexpected; held && near_miss.empty()) {
            near_miss =
                fmt::format("rank {} holds a message that it has not asked for: from {}, {}, on {}", rank,
                            describe_peer(*held), describe_tag(*held), printable(held->communicator));
        }
        const std::optional<Rank> peer = crowd.awaited_by(rank);
        if (peer && crowd[*peer].activity == rpc::Activity::finalizing && in_vain.empty()) {
            in_vain = fmt::format("rank {} waits for rank {}, which has gone on to finalize", rank, *peer);
        }
    }
    add_once(clues, near_miss);
    add_once(clues, in_vain);
    return clues;
}

std::string describe_hang(const rpc::Hang& standstill)
{
    return fmt::format(
        "every rank has been blocked for {:.0f} s, and nothing has moved; the job is left running{}\n"
        "  likely cause: a deadlock in the program\n"
        "  try: a debugger on those ranks; MOOR_STALL_REPORT sets when this is reported",
        seconds(standstill.blocked_for), standstill.details);
}

void JobTreeHangs::forget(std::uint64_t key)
{
    entries_.erase(key);
    for (auto& [other, entry] : entries_) {
        entry.is_confirmed = false;
    }
    has_reported_ = false;
}

std::optional<std::string> JobTreeHangs::note(std::uint64_t key, rpc::Hang word, std::span<const Job> jobs)
{
    const auto known = entries_.find(key);
    if (known == entries_.end() || known->second.word.packets != word.packets) {
        forget(key);
        entries_[key] = {std::move(word)};
        return std::nullopt;
    }
    known->second.is_confirmed = true;

    rpc::Hang all = {.blocked_for = Duration::max()};
    for (const Job& job : jobs) {
        const auto entry = entries_.find(job.key);
        if (entry == entries_.end() || !entry->second.is_confirmed) {
            return std::nullopt;
        }
        all.blocked_for = std::min(all.blocked_for, entry->second.word.blocked_for);
        all.details += "\n  in " + job.name + ":" + entry->second.word.details;
    }
    return std::exchange(has_reported_, true) ? std::nullopt : std::optional(describe_hang(all));
}

} // namespace moor::diagnose
