// How each rail has served one pair, as the *penalty* that this end gives it. A pair uses the rails with the
// least penalty, so it always has some to try.
#pragma once

#include "util/clock.hpp"
#include "util/ids.hpp"

#include <array>
#include <cstdint>

namespace moor::channel {

namespace penalty {
constexpr std::uint32_t none = 0;
constexpr std::uint32_t slow = 1;
constexpr std::uint32_t advised_against = 2;
constexpr std::uint32_t failed = 3; // and above: the rail that has failed last has the most
constexpr std::uint32_t cannot_open = 1U << 30;
} // namespace penalty

class RailRecord {
public:
    // A rail is given up at this many strikes, unless half a minute passes between two.
    static constexpr int max_strikes = 3;

    std::uint32_t penalty_of(std::size_t rail, Instant now) const
    {
        return now < rails_[rail].held_until ? rails_[rail].penalty : penalty::none;
    }

    // Returns whether the rail should be given up.
    bool strike(std::size_t rail, int strikes, Instant now);

    // Each holds the rail back, at first for `hold` and then for twice as long each time.
    // `peers_most` is the highest penalty that the peer has given a rail for failing.
    void give_up(std::size_t rail, std::uint32_t peers_most, Duration hold, Instant now);
    void mark_slow(std::size_t rail, Duration hold, Instant now);

private:
    struct Entry {
        int strikes = 0;
        int holds = 0;
        std::uint32_t penalty = penalty::none;
        Instant struck_at = {};
        Instant held_until = {};
    };

    static void hold_back(Entry& entry, std::uint32_t penalty, Duration hold, Instant now);

    std::array<Entry, max_rails> rails_ = {};
};

} // namespace moor::channel
