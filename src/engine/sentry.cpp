#include "engine/sentry.hpp"

namespace moor::engine {
namespace {

// Each takes a descriptor. A peer that finds no room is doubted again.
constexpr std::size_t most_greetings = 4;
constexpr std::size_t most_watches = 16;

constexpr Duration least_patience = std::chrono::seconds(3);

// A longer gap between two patrols was spent stopped, or outside MPI.
constexpr Duration longest_round = std::chrono::milliseconds(500);

} // namespace

Sentry::Sentry(channel::Channel& channel, Duration link_timeout)
    : channel_(channel), patience_(std::max(link_timeout, least_patience))
{
}

void Sentry::greet(const Path& path)
{
    if (!was_answered_ && watches_.size() < most_greetings && !watches_.contains(path.site)) {
        watches_.emplace(path.site, Watch{{path.target, path.source}});
    }
}

void Sentry::doubt(const Path& path)
{
    if (watches_.size() < most_watches && !watches_.contains(path.site)) {
        watches_.emplace(path.site, Watch{{path.target, path.source}});
    }
    if (const auto found = watches_.find(path.site); found != watches_.end() && !found->second.peer) {
        found->second.peer = path.peer;
        found->second.progress = channel_.peer(path.peer).conversation.stall.progress;
        found->second.silence = {};
    }
}

bool Sentry::is_still_stuck(const Watch& watch) const
{
    const channel::Stall& stall = channel_.peer(*watch.peer).conversation.stall;
    return stall.doubt_at != Instant{} && stall.progress == watch.progress;
}

std::optional<PeerId> Sentry::patrol()
{
    const Instant now = Clock::now();
    const Duration round = std::min(now - std::exchange(last_patrol_, now), longest_round);
    for (auto entry = watches_.begin(); entry != watches_.end();) {
        Watch& watch = entry->second;
        const bool is_answered = watch.knocker.listen() != boot::Knocker::Answer::none;
        const bool is_settled = is_answered || (watch.peer && !is_still_stuck(watch));
        was_answered_ = was_answered_ || is_answered;
        watch.silence += round;
        if (!is_settled && watch.silence >= patience_ && watch.peer && was_answered_) {
            return watch.peer;
        }
        entry = is_settled || watch.silence >= patience_ ? watches_.erase(entry) : std::next(entry);
    }
    return std::nullopt;
}

} // namespace moor::engine
