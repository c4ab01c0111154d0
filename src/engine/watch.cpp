#include "engine/watch.hpp"

#include "engine/engine.hpp"
#include "engine/polling_permit.hpp"

#include <algorithm>
#include <utility>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// The time that a program inside the library gets to run the check itself.
constexpr Duration retry_interval = 10ms;

// After that, it is in calls that never poll, and may be outside too briefly to be found there.
constexpr Duration patience_with_program = 10ms;

// Peers that keep sending must not keep a visit going, since the thread takes the CPU from the program.
constexpr Duration max_visit = 2ms;

} // namespace

Duration Watch::look()
{
    if (!is_on_) {
        return max_sleep;
    }
    const Instant due = engine_.next_path_check();
    if (const Instant now = Clock::now(); now >= due && (due != requested_check_ || now >= next_attempt_)) {
        const bool is_retry = std::exchange(requested_check_, due) == due;
        engine_.request_path_check();

        // If even a visit does not run the check, the network has failed.
        const bool has_visited = try_visit(is_retry ? patience_with_program : Duration::zero());
        next_attempt_ = Clock::now() + (has_visited ? max_sleep : retry_interval);
    }
    const Instant next = engine_.next_path_check();
    return std::clamp<Duration>((next == requested_check_ ? next_attempt_ : next) - Clock::now(), {},
                                max_sleep);
}

bool Watch::try_visit(Duration patience)
{
    if (!library_lock.try_visit(patience)) {
        return false;
    }
    {
        const PollingPermit permit;
        const Instant deadline = Clock::now() + max_visit;
        bool goes_on = !PollingPermit::is_revoked() && is_on_;
        while (goes_on && engine_.progress_internal() != InternalProgress::none) {
            library_lock.wake_sleepers();
            goes_on =
                !library_lock.is_contended() && !PollingPermit::is_wanted_back() && Clock::now() < deadline;
        }
    }
    library_lock.end_visit();
    return true;
}

} // namespace moor::engine
