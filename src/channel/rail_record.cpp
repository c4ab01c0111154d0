#include "channel/rail_record.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

constexpr Duration strike_memory = std::chrono::seconds(30);
constexpr Duration hold_memory = std::chrono::hours(1);
constexpr int max_hold_doublings = 7;

} // namespace

bool RailRecord::strike(std::size_t rail, int strikes, Instant now)
{
    Entry& entry = rails_[rail];
    const bool is_recent = now - std::exchange(entry.struck_at, now) < strike_memory;
    entry.strikes = std::min((is_recent ? entry.strikes : 0) + strikes, max_strikes);
    return entry.strikes == max_strikes;
}

void RailRecord::give_up(std::size_t rail, std::uint32_t peers_most, Duration hold, Instant now)
{
    std::uint32_t most = std::max(penalty::failed - 1, peers_most);
    for (std::size_t other = 0; other < max_rails; other++) {
        most = std::max(most, other != rail ? penalty_of(other, now) : penalty::none);
    }
    hold_back(rails_[rail], most + 1, hold, now);
}

void RailRecord::mark_slow(std::size_t rail, Duration hold, Instant now)
{
    hold_back(rails_[rail], std::max(penalty::slow, penalty_of(rail, now)), hold, now);
}

// Failures while it is held, because the pair has nothing better, do not lengthen the hold.
void RailRecord::hold_back(Entry& entry, std::uint32_t penalty, Duration hold, Instant now)
{
    if (now >= entry.held_until) {
        const bool is_recent = entry.held_until != Instant{} && now - entry.held_until < hold_memory;
        entry.holds = is_recent ? std::min(entry.holds + 1, max_hold_doublings) : 0;
    }
    entry.penalty = penalty;
    entry.held_until = now + hold * (1 << entry.holds);
}

} // namespace moor::channel
