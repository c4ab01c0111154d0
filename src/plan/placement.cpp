#include "plan/placement.hpp"

#include "util/error.hpp"

#include <algorithm>

namespace moor::plan {

Placement Placement::blocks(std::span<const int> counts)
{
    Placement placement;
    for (std::size_t node = 0; node < counts.size(); ++node) {
        if (counts[node] > 0) {
            placement.append(node, 0, counts[node]);
        }
    }
    return placement;
}

Placement Placement::of(std::span<const NodeId> nodes)
{
    Placement placement;
    std::vector<int> placed;
    for (std::size_t first = 0, end = 0; first < nodes.size(); first = end) {
        while (end < nodes.size() && nodes[end] == nodes[first]) {
            ++end;
        }
        const std::size_t node = index_of(nodes[first]);
        placed.resize(std::max(placed.size(), node + 1));
        placement.append(node, placed[node], end - first);
        placed[node] += end - first;
    }
    placement.merge_last_run();
    return placement;
}

void Placement::append(std::uint32_t node, int first_local, int count)
{
    if (!runs_.empty()) {
        Run& last = runs_.back();
        if (last.first_node + last.nodes == node && last.each == count && last.first_local == first_local) {
            ++last.nodes;
            return;
        }
    }
    merge_last_run();
    runs_.push_back({size(), node, first_local, 1, count, 1});
}

// Merges the last run into the one before it, if it goes over the same nodes in the same way.
void Placement::merge_last_run()
{
    if (runs_.size() < 2) {
        return;
    }
    const Run& last = runs_.back();
    Run& before = runs_[runs_.size() - 2];
    if (before.first_node == last.first_node && before.nodes == last.nodes && before.each == last.each) {
        ++before.turns;
        runs_.pop_back();
    }
}

Rank Placement::size() const
{
    if (runs_.empty()) {
        return 0;
    }
    const Run& last = runs_.back();
    return last.first_rank + last.nodes * last.each * last.turns;
}

std::size_t Placement::node_count() const
{
    std::size_t count = 0;
    for (const Run& run : runs_) {
        count = std::max(count, std::size_t{run.first_node} + run.nodes);
    }
    return count;
}

Location Placement::location_of(Rank rank) const
{
    if (rank < 0 || rank >= size()) {
        fail("a job of {} ranks has no rank {}", size(), rank);
    }
    const Run& run = *std::prev(std::ranges::upper_bound(runs_, rank, {}, &Run::first_rank));
    const int offset = rank - run.first_rank;
    const int block = offset / run.each;
    return {NodeId{run.first_node + block % run.nodes},
            run.first_local + block / run.nodes * run.each + offset % run.each};
}

void Placement::Run::list_ranks(int position, std::vector<Rank>& ranks) const
{
    for (int turn = 0; turn < turns; ++turn) {
        for (int index = 0; index < each; ++index) {
            ranks.push_back(first_rank + (turn * nodes + position) * each + index);
        }
    }
}

std::vector<Rank> Placement::ranks_on(NodeId node) const
{
    std::vector<Rank> ranks;
    for (const Run& run : runs_) {
        if (const std::size_t position = index_of(node) - run.first_node; position < std::size_t(run.nodes)) {
            run.list_ranks(position, ranks);
        }
    }
    return ranks;
}

std::vector<std::vector<Rank>> Placement::ranks_by_node() const
{
    std::vector<std::vector<Rank>> ranks(node_count());
    for (const Run& run : runs_) {
        for (int position = 0; position < run.nodes; ++position) {
            run.list_ranks(position, ranks[run.first_node + position]);
        }
    }
    return ranks;
}

void Placement::check() const
{
    double next_rank = 0; // a double is exact for every valid value, and cannot overflow
    for (const Run& run : runs_) {
        const bool follows =
            run.first_rank == next_rank && run.first_local >= 0 && run.first_local <= next_rank;
        next_rank += 1.0 * run.nodes * run.each * run.turns;
        if (!follows || std::min({run.nodes, run.each, run.turns}) < 1 || next_rank > INT32_MAX) {
            fail("the placement of ranks is inconsistent from rank {} on", run.first_rank);
        }
    }
}

} // namespace moor::plan
