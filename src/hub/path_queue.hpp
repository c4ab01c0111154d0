// Suspect paths that wait for a probe, and the time at which each path was last probed.
#pragma once

#include "plan/vote.hpp"
#include "util/clock.hpp"

#include <map>
#include <optional>
#include <tuple>
#include <vector>

namespace moor::hub {

struct RailPath {
    std::uint8_t rail = 0;
    plan::Path path;

    friend bool operator<(const RailPath& one, const RailPath& other) { return one.key() < other.key(); }

private:
    std::tuple<int, NodeId, NodeId, int, int> key() const
    {
        return {rail, path.from, path.to, path.from_nic, path.to_nic};
    }
};

class PathQueue {
public:
    // A rank that waits for a busy peer reports the path again and again. One probe answers for a time that
    // doubles while the reports keep coming.
    static constexpr Duration min_validity = std::chrono::seconds(10);
    static constexpr Duration max_validity = std::chrono::seconds(60);

    // Limits the work of one prober in one round.
    static constexpr int max_paths_per_node = 16;

    // Paths that can share a round: they are on one rail, and have the same timeout.
    struct Batch {
        std::uint8_t rail = 0;
        bool has_worked = false;
        std::vector<plan::Path> paths = {};
    };

    void add(const RailPath& path, bool has_worked = false) { waiting_[path] |= has_worked; }
    void remove(const RailPath& path) { waiting_.erase(path); }
    void remove_all() { waiting_.clear(); }

    // Paths that have never worked go first, since their timeout is shorter. They stay in the queue until
    // they are removed.
    std::optional<Batch> next_batch() const;

    void mark_probed(const RailPath& path, Instant now);
    bool was_ever_probed(const RailPath& path) const { return probes_.contains(path); }
    bool was_just_probed(const RailPath& path, Instant now) const;

private:
    struct LatestProbe {
        Instant time;
        Duration validity;
    };

    std::map<RailPath, bool> waiting_; // with whether the path has ever worked
    std::map<RailPath, LatestProbe> probes_;
};

} // namespace moor::hub
