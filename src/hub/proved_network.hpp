// The result of start-up, from which the monitors of the running job begin.
#pragma once

#include "hub/job_layout.hpp"
#include "planner/network_choice.hpp"
#include "util/clock.hpp"

#include <vector>

namespace moor::hub {

// The probe timeout for a path that has never carried traffic, and the lower limit of MOOR_LINK_TIMEOUT.
constexpr Duration first_use_timeout = std::chrono::seconds(3);

struct ProvedNetwork {
    const JobLayout& layout;
    const planner::NetworkChoice& choice;
    std::vector<plan::Path> paths; // on rail 0, which have passed their probes
    Duration link_timeout = {};    // MOOR_LINK_TIMEOUT
    int next_round_id = 0;
};

} // namespace moor::hub
