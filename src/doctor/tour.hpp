// One run of doctor: each node's checkup, and then rounds in which pairs of nodes measure their path.
#pragma once

#include "base/clock.hpp"
#include "doctor/report.hpp"
#include "plan/policy.hpp"

namespace moor::doctor {

struct Orders {
    plan::PolicySources sources;
    std::uint32_t rounds = 7;
    Duration patience = std::chrono::seconds(3);
    bool shows_progress = true;
};

// Every task of the job calls it, and one of them gets the report.
std::optional<Report> examine(Orders orders);

} // namespace moor::doctor
