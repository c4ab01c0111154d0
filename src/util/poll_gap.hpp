// Measures time for the timeouts of a loop that polls without a pause.
#pragma once

#include "util/clock.hpp"

#include <algorithm>
#include <utility>

namespace moor {

// The time since `last_poll`, which becomes `now`. A long gap means that this process was stopped or starved,
// so only a little of it counts.
inline Duration count_poll_gap(Instant& last_poll, Instant now,
                               Duration max_gap = std::chrono::milliseconds(50))
{
    return std::min(now - std::exchange(last_poll, now), max_gap);
}

} // namespace moor
