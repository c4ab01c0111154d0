#include "io/aggregation.hpp"

#include <algorithm>
#include <map>

namespace moor::io {
namespace {

// Longer runs reach the file system's full bandwidth without aggregation.
constexpr Bytes max_aggregated_run = MiB;

bool has_short_interleaved_runs(std::vector<AccessRange>& ranges)
{
    std::sort(ranges.begin(), ranges.end(),
              [](const AccessRange& left, const AccessRange& right) { return left.start < right.start; });
    const auto overlaps = [](const AccessRange& left, const AccessRange& right) {
        return left.end > right.start;
    };
    const auto is_short = [](const AccessRange& range) { return range.run_length < max_aggregated_run; };
    return std::adjacent_find(ranges.begin(), ranges.end(), overlaps) != ranges.end() &&
           std::ranges::any_of(ranges, is_short);
}

} // namespace

std::vector<Rank> choose_aggregators(std::span<const NodeId> nodes, Count wanted)
{
    std::map<NodeId, Rank> seen;
    std::vector<std::pair<Rank, Rank>> order; // (local rank, rank)
    for (const NodeId node : nodes) {
        order.emplace_back(seen[node]++, static_cast<Rank>(order.size()));
    }
    std::sort(order.begin(), order.end());

    std::vector<Rank> chosen(wanted == 0 ? std::ssize(seen) : std::min<Count>(wanted, std::ssize(order)));
    for (std::size_t index = 0; index < chosen.size(); index++) {
        chosen[index] = order[index].second;
    }
    return chosen;
}

std::optional<Bytes> choose_chunk(std::vector<AccessRange> ranges, const Hints& hints)
{
    std::erase_if(ranges, [](const AccessRange& range) { return range.end <= range.start; });
    if (ranges.empty() || !std::ranges::all_of(ranges, &AccessRange::ascends) ||
        (hints.buffering != Hints::Buffering::always && !has_short_interleaved_runs(ranges))) {
        return std::nullopt;
    }

    // Use whole striping units, so that no two aggregators contend for one, unless the buffer is smaller.
    const Bytes extent = std::ranges::max(ranges, {}, &AccessRange::end).end -
                         std::ranges::min(ranges, {}, &AccessRange::start).start;
    const Bytes unit = std::min(hints.striping_unit, hints.buffer_size);
    const Count units_per_aggregator = (extent - 1) / hints.aggregators / unit + 1;
    return std::min(units_per_aggregator, hints.buffer_size / unit) * unit;
}

} // namespace moor::io
