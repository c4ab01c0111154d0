#include "engine/progress_schedule.hpp"

#include <algorithm>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// The bounds of a nap. They also hold for a listener that may miss something, which polls soon after it has
// had work, and seldom when idle.
constexpr Duration min_poll_interval = 20us;
constexpr Duration max_poll_interval = 1ms;
constexpr int idle_time_fraction = 16;

// Any listener must still notice a failover.
constexpr Duration idle_poll_interval = 10ms;

} // namespace

ProgressSchedule::Sleep ProgressSchedule::next(const Turn& turn, Instant now)
{
    const bool was_undisturbed = last_.listens && !turn.was_woken;
    if (turn.made_progress) {
        last_progress_ = now;
    }
    if (turn.served || (was_undisturbed && last_.limit >= max_poll_interval)) {
        nap_ = {};
    }

    if (turn.left_it_to_program || (turn.was_woken && !turn.made_progress)) {
        nap_ = std::clamp(2 * nap_, min_poll_interval, max_poll_interval);
        last_ = {false, nap_};
    } else if (!turn.hears_everything) {
        last_ = {true, std::clamp((now - last_progress_) / idle_time_fraction, min_poll_interval,
                                  max_poll_interval)};
    } else { // a ring can miss a doorbell that has just been armed
        last_ = {true, was_undisturbed ? idle_poll_interval : max_poll_interval};
    }
    return last_;
}

} // namespace moor::engine
