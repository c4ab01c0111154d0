#include "diagnose/rejected_rows.hpp"

#include "diagnose/candidate_fault.hpp"
#include "planner/rejection.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace moor::diagnose {
namespace {

struct Row {
    std::string provider; // empty if the reason does not concern one provider
    std::string reason;
    std::vector<std::string> subjects = {};
};

// What the ranking says about one network.
struct RankedNetwork {
    const planner::Network* network = nullptr;
    std::size_t rank = 0; // the index of its best candidate, or the number of candidates if it has none
    const planner::Candidate* best = nullptr;
    const planner::Mismatch* mismatch = nullptr; // that of the best provider, if there are several
};

// The networks that have a candidate or a mismatch, best first.
std::vector<RankedNetwork> ranked_networks(const planner::Ranking& ranking)
{
    std::vector<RankedNetwork> networks;
    networks.reserve(ranking.networks.size());
    for (const planner::Network& network : ranking.networks) {
        networks.push_back({&network, ranking.candidates.size()});
    }
    for (std::size_t rank = 0; rank < ranking.candidates.size(); ++rank) {
        RankedNetwork& entry = networks[ranking.candidates[rank].network];
        if (entry.best == nullptr) {
            entry.rank = rank;
            entry.best = &ranking.candidates[rank];
        }
    }
    const auto order = [](const planner::Mismatch& mismatch) {
        return std::pair(plan::fit_of(mismatch.provider, {}), plan::order_of(mismatch.provider));
    };
    for (const planner::Mismatch& mismatch : ranking.mismatches) {
        RankedNetwork& entry = networks[mismatch.network];
        if (entry.mismatch == nullptr || order(mismatch) < order(*entry.mismatch)) {
            entry.mismatch = &mismatch;
        }
    }
    std::erase_if(networks, [](const RankedNetwork& entry) {
        return entry.best == nullptr && entry.mismatch == nullptr;
    });
    std::ranges::stable_sort(networks, {}, &RankedNetwork::rank);
    return networks;
}

// The fault of a candidate. If the candidate was skipped, this is the fault of the round that ruled it out.
std::optional<plan::Finding> fault_of(const planner::NetworkChoice& choice,
                                      const planner::Candidate& candidate)
{
    const std::optional<std::size_t> round = choice.outcome_of(candidate).round;
    if (round) {
        for (const planner::Candidate& other : choice.ranking().candidates) {
            if (choice.outcome_of(other).tried && choice.outcome_of(other).round == round) {
                return diagnose_candidate(choice, other);
            }
        }
    }
    return candidate.known_fault;
}

// The candidate of the rail that uses this interface of this node. Null if the job does not use it.
const planner::Candidate* rail_on(const planner::NetworkChoice& choice, std::size_t node,
                                  std::size_t interface)
{
    for (std::size_t rail = 0; choice.current() != nullptr && rail < choice.rails().count(); ++rail) {
        const auto members = choice.network_of(choice.rail(rail)).members_on(node);
        if (std::ranges::count(members, interface, &planner::NetworkMember::interface) > 0 &&
            !choice.was_dead_at_start(rail)) {
            return &choice.rail(rail);
        }
    }
    return nullptr;
}

// Networks overlap: ib0 may be in both "ib0" and "ib0+ib1". The smallest one is the most specific about an
// interface, so this returns its index in `networks` for each of the node's interfaces, or none.
std::vector<std::optional<std::size_t>> smallest_networks(const plan::Job& job, std::size_t node,
                                                          const std::vector<RankedNetwork>& networks)
{
    std::vector<std::optional<std::size_t>> smallest(job.nodes[node].interfaces.size());
    for (std::size_t index = 0; index < networks.size(); ++index) {
        const planner::Network& network = *networks[index].network;
        for (const planner::NetworkMember& member : network.members_on(node)) {
            std::optional<std::size_t>& found = smallest[member.interface];
            if (!found || network.members.size() < networks[*found].network->members.size()) {
                found = index;
            }
        }
    }
    return smallest;
}

// The row for an interface whose smallest network is `entry`, and which `rail` uses unless that is null.
std::optional<Row> row_for(const planner::NetworkChoice& choice, const RankedNetwork& entry,
                           const planner::Candidate* rail)
{
    if (entry.best != nullptr && (rail == nullptr || entry.best->score < rail->score)) {
        if (const auto fault = fault_of(choice, *entry.best)) {
            return Row{entry.best->provider, fault->seen};
        }
    }
    if (entry.mismatch != nullptr) {
        return Row{entry.mismatch->provider, entry.mismatch->reason};
    }
    if (entry.best == nullptr || rail != nullptr) {
        return std::nullopt;
    }
    if (choice.current() == nullptr) {
        return Row{"", "it was not tried, because of fallback=no"};
    }
    return Row{"", planner::why_ranked_lower(entry.best->score, choice.current()->score).sentence};
}

// Adds the subject to the row with the same provider and reason, which is appended if there is none.
void add_row(std::vector<Row>& rows, const Row& row, const std::string& subject)
{
    auto same = std::ranges::find_if(
        rows, [&](const Row& other) { return other.provider == row.provider && other.reason == row.reason; });
    if (same == rows.end()) {
        same = rows.insert(same, row);
    }
    add_once(same->subjects, subject);
}

// The row for a network of several NICs that the job cannot use together, although each may work by itself.
std::optional<Row> row_for_combination(const planner::NetworkChoice& choice, const RankedNetwork& entry)
{
    if (entry.best != nullptr && choice.outcome_of(*entry.best).only_cross_subnet_failed) {
        if (const auto fault = fault_of(choice, *entry.best)) {
            return Row{entry.best->provider, fault->seen};
        }
    }
    if (entry.mismatch != nullptr) {
        return Row{entry.mismatch->provider, entry.mismatch->reason};
    }
    return std::nullopt;
}

void add_network_rows(const planner::NetworkChoice& choice, std::vector<Row>& rows)
{
    const std::vector<RankedNetwork> networks = ranked_networks(choice.ranking());

    // For each network, the rails of the interfaces that it is the smallest network of.
    std::vector<std::set<const planner::Candidate*>> rails(networks.size());
    for (std::size_t node = 0; node < choice.job().nodes.size(); ++node) {
        const auto smallest = smallest_networks(choice.job(), node, networks);
        for (std::size_t interface = 0; interface < smallest.size(); ++interface) {
            if (const auto index = smallest[interface]) {
                rails[*index].insert(rail_on(choice, node, interface));
            }
        }
    }
    for (std::size_t index = 0; index < networks.size(); ++index) {
        for (const planner::Candidate* rail : rails[index]) {
            if (const auto row = row_for(choice, networks[index], rail)) {
                add_row(rows, *row, networks[index].network->name);
                break;
            }
        }
    }
    for (std::size_t index = 0; index < networks.size(); ++index) {
        const auto row = rails[index].empty() ? row_for_combination(choice, networks[index]) : std::nullopt;
        if (row && std::ranges::count(rows, row->reason, &Row::reason) == 0) {
            add_row(rows, *row, networks[index].network->name);
        }
    }
}

} // namespace

std::vector<std::string> rejected_rows(const planner::NetworkChoice& choice)
{
    if (!choice.is_ranked()) {
        return {};
    }
    std::vector<Row> rows;
    add_network_rows(choice, rows);
    for (const planner::Rejection& rejection : planner::rejected_interfaces(choice.job(), choice.ranking())) {
        add_row(rows, {"", rejection.reason}, rejection.subject);
    }
    for (const planner::Rejection& rejection : planner::denied_providers(choice.job())) {
        add_row(rows, {"", rejection.reason}, rejection.subject);
    }

    std::vector<std::string> lines;
    lines.reserve(rows.size());
    for (const Row& row : rows) {
        lines.push_back(fmt::format("{}{}{}: {}", row.provider, row.provider.empty() ? "" : " on ",
                                    join(row.subjects, ", "), row.reason));
    }
    return lines;
}

} // namespace moor::diagnose
