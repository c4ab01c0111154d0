// The messages about processes that exit at different times: ranks that use sessions, and spawned jobs.
//
// A rank is *idle* once it has finalized its last session. It may open another, or exit in any way.
#pragma once

#include "rpc/messages.hpp"

#include <vector>

namespace moor::rpc {

// These ranks have exited while idle, without entering the final fence.
struct RanksExited {
    static constexpr Kind kind = Kind::ranks_exited;
    std::vector<Rank> ranks;

    void fields(auto& visit) { visit.all(ranks); }
};

// The sender is waiting for this rank, which has exited.
struct ExitedRankNeeded {
    static constexpr Kind kind = Kind::exited_rank_needed;
    Rank rank = 0;

    void fields(auto& visit) { visit.all(rank); }
};

// Sent when the first spawned job starts, and when the last has ended. In between, the step must stay open.
struct SpawnedJobs {
    static constexpr Kind kind = Kind::spawned_jobs;
    bool are_running = false;
    int status = 0; // of the first spawned process that failed after it had finalized

    void fields(auto& visit) { visit.all(are_running, status); }
};

} // namespace moor::rpc
