// The monotonic clock that deadlines use.
#pragma once

#include <chrono>

namespace moor {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Instant = Clock::time_point;

inline double seconds(Duration duration)
{
    return std::chrono::duration<double>(duration).count();
}

} // namespace moor
