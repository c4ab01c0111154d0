#include "io/aggregation.hpp"

#include <algorithm>
#include <map>

namespace moor::io {
namespace {

// Longer runs reach the file system's full speed as they are.
constexpr Bytes longest_aggregated_run = MiB;

bool has_short_interleaved_runs(std::vector<Claim>& claims)
{
    std::sort(claims.begin(), claims.end(),
              [](const Claim& left, const Claim& right) { return left.start < right.start; });
    const auto reaches_into = [](const Claim& left, const Claim& right) { return left.end > right.start; };
    const auto is_short = [](const Claim& claim) { return claim.run_length < longest_aggregated_run; };
    return std::adjacent_find(claims.begin(), claims.end(), reaches_into) != claims.end() &&
           std::ranges::any_of(claims, is_short);
}

} // namespace

std::vector<Rank> choose_aggregators(std::span<const NodeId> nodes, Count wanted)
{
    std::map<NodeId, Rank> seen;
    std::vector<std::pair<Rank, Rank>> line; // each rank's place on its node, and the rank
    for (const NodeId node : nodes) {
        line.emplace_back(seen[node]++, static_cast<Rank>(line.size()));
    }
    std::sort(line.begin(), line.end());

    std::vector<Rank> chosen(wanted == 0 ? std::ssize(seen) : std::min<Count>(wanted, std::ssize(line)));
    for (std::size_t index = 0; index < chosen.size(); index++) {
        chosen[index] = line[index].second;
    }
    return chosen;
}

std::optional<Bytes> choose_chunk(std::vector<Claim> claims, const Hints& hints)
{
    std::erase_if(claims, [](const Claim& claim) { return claim.end <= claim.start; });
    if (claims.empty() || !std::ranges::all_of(claims, &Claim::ascends) ||
        (hints.buffering != Hints::Buffering::always && !has_short_interleaved_runs(claims))) {
        return std::nullopt;
    }

    // Whole stripes, so that no two aggregators contend for one, unless the buffer is smaller than that.
    const Bytes range =
        std::ranges::max(claims, {}, &Claim::end).end - std::ranges::min(claims, {}, &Claim::start).start;
    const Bytes stripe = std::min(hints.striping_unit, hints.buffer_size);
    const Count fair_share = (range - 1) / hints.aggregators / stripe + 1;
    return std::min(fair_share, hints.buffer_size / stripe) * stripe;
}

} // namespace moor::io
