#include "runtime/inter_job_monitor.hpp"

#include "os/tcp_probe.hpp"

#include <algorithm>

namespace moor::runtime {
namespace {

// Each takes a descriptor. A peer that finds no room is doubted again.
constexpr std::size_t most_greetings = 4;
constexpr std::size_t most_watches = 16;

constexpr Duration least_patience = std::chrono::seconds(3);

// A longer gap between two patrols was spent stopped, or outside MPI.
constexpr Duration longest_round = std::chrono::milliseconds(500);

} // namespace

InterJobMonitor::InterJobMonitor(channel::Channel& channel, Duration link_timeout)
    : channel_(channel), patience_(std::max(link_timeout, least_patience))
{
}

void InterJobMonitor::greet(const Path& path)
{
    if (watches_.size() < most_greetings && answers_.try_emplace(path.site, false).second) {
        watches_.emplace(path.site, Watch{{path.target, path.source}, path.needs_tcp});
    }
}

void InterJobMonitor::doubt(const Path& path)
{
    if (watches_.size() < most_watches && !watches_.contains(path.site)) {
        watches_.emplace(path.site, Watch{{path.target, path.source}, path.needs_tcp});
    }
    if (const auto found = watches_.find(path.site); found != watches_.end() && !found->second.peer) {
        found->second.peer = path.peer;
        found->second.progress = channel_.stall_mark(path.peer);
        found->second.silence = {};
    }
}

bool InterJobMonitor::is_still_stuck(const Watch& watch) const
{
    return channel_.is_stalled_at(*watch.peer, watch.progress);
}

// A site that was never greeted is taken to be like those that were. So is any, if the provider needs TCP
// too.
bool InterJobMonitor::would_answer(std::uint64_t site, const Watch& watch) const
{
    if (watch.needs_tcp) {
        return std::ranges::any_of(answers_, [](const auto& entry) { return entry.second; });
    }
    if (const auto known = answers_.find(site); known != answers_.end()) {
        return known->second;
    }
    return !answers_.empty() && std::ranges::all_of(answers_, [](const auto& entry) { return entry.second; });
}

std::optional<PeerId> InterJobMonitor::patrol()
{
    const Instant now = Clock::now();
    const Duration round = std::min(now - std::exchange(last_patrol_, now), longest_round);
    for (auto entry = watches_.begin(); entry != watches_.end();) {
        Watch& watch = entry->second;
        const bool is_answered = watch.knocker.poll_answer() != os::TcpProbe::Answer::none;
        const bool is_settled = is_answered || (watch.peer && !is_still_stuck(watch));
        if (is_answered) {
            answers_[entry->first] = true;
        }
        watch.silence += round;
        if (!is_settled && watch.silence >= patience_ && watch.peer && would_answer(entry->first, watch)) {
            return watch.peer;
        }
        entry = is_settled || watch.silence >= patience_ ? watches_.erase(entry) : std::next(entry);
    }
    return std::nullopt;
}

} // namespace moor::runtime
