#include "runtime/inter_job_monitor.hpp"

#include "util/poll_gap.hpp"

#include <algorithm>

namespace moor::runtime {
namespace {

// Each check takes a descriptor. A stalled peer that finds no room is reported again later.
constexpr std::size_t max_initial_checks = 4;
constexpr std::size_t max_checks = 16;

constexpr Duration min_timeout = std::chrono::seconds(3);

// A longer gap between two polls was spent stopped, or outside MPI.
constexpr Duration max_poll_gap = std::chrono::milliseconds(500);

} // namespace

InterJobMonitor::InterJobMonitor(channel::Channel& channel, Duration link_timeout)
    : channel_(channel), timeout_(std::max(link_timeout, min_timeout))
{
}

void InterJobMonitor::test_path(const Path& path)
{
    if (checks_.size() < max_initial_checks && has_answered_.try_emplace(path.host_id, false).second) {
        checks_.emplace(path.host_id, PathCheck{{path.target, path.source}, path.needs_tcp});
    }
}

void InterJobMonitor::suspect_path(const Path& path)
{
    if (checks_.size() < max_checks && !checks_.contains(path.host_id)) {
        checks_.emplace(path.host_id, PathCheck{{path.target, path.source}, path.needs_tcp});
    }
    if (const auto found = checks_.find(path.host_id); found != checks_.end() && !found->second.peer) {
        found->second.peer = path.peer;
        found->second.stall_mark = channel_.stall_mark(path.peer);
        found->second.silence = {};
    }
}

// A host that was never tested is expected to answer if all the tested ones did. If the provider itself needs
// TCP, an answer from any host is enough.
bool InterJobMonitor::would_answer(std::uint64_t host_id, const PathCheck& check) const
{
    if (check.needs_tcp) {
        return std::ranges::any_of(has_answered_, [](const auto& entry) { return entry.second; });
    }
    if (const auto found = has_answered_.find(host_id); found != has_answered_.end()) {
        return found->second;
    }
    return !has_answered_.empty() &&
           std::ranges::all_of(has_answered_, [](const auto& entry) { return entry.second; });
}

std::optional<PeerId> InterJobMonitor::poll()
{
    const Instant now = Clock::now();
    const Duration elapsed = count_poll_gap(last_poll_, now, max_poll_gap);
    for (auto entry = checks_.begin(); entry != checks_.end();) {
        PathCheck& check = entry->second;
        const bool is_answered = check.probe.poll_answer() != os::TcpProbe::Answer::none;
        const bool is_settled =
            is_answered || (check.peer && !channel_.is_stalled_at(*check.peer, check.stall_mark));
        if (is_answered) {
            has_answered_[entry->first] = true;
        }
        check.silence += elapsed;
        if (!is_settled && check.silence >= timeout_ && check.peer && would_answer(entry->first, check)) {
            return check.peer;
        }
        entry = is_settled || check.silence >= timeout_ ? checks_.erase(entry) : std::next(entry);
    }
    return std::nullopt;
}

} // namespace moor::runtime
