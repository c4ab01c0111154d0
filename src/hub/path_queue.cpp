#include "hub/path_queue.hpp"

#include <algorithm>

namespace moor::hub {

std::optional<PathQueue::Batch> PathQueue::next_batch() const
{
    // By node before rail, so that a stream of reports about one rail does not hold up the others.
    const auto first = std::ranges::min_element(
        waiting_, {}, [](const auto& entry) { return std::pair(entry.second, entry.first.path.from); });
    if (first == waiting_.end()) {
        return std::nullopt;
    }
    Batch batch = {first->first.rail, first->second};
    std::map<NodeId, int> loads;
    for (const auto& [suspect, has_worked] : waiting_) {
        const plan::Path& path = suspect.path;
        if (has_worked == batch.has_worked && suspect.rail == batch.rail &&
            loads[path.from] < max_paths_per_node && loads[path.to] < max_paths_per_node) {
            batch.paths.push_back(path);
            loads[path.from]++;
            loads[path.to]++;
        }
    }
    return batch;
}

void PathQueue::mark_probed(const RailPath& path, Instant now)
{
    LatestProbe& latest = probes_[path];
    const bool continues = now - latest.time < 2 * latest.validity + min_validity;
    latest = {now, continues ? std::clamp(2 * latest.validity, min_validity, max_validity) : min_validity};
}

bool PathQueue::was_just_probed(const RailPath& path, Instant now) const
{
    const auto latest = probes_.find(path);
    return latest != probes_.end() && now - latest->second.time < latest->second.validity;
}

} // namespace moor::hub
