// One run of doctor: each node's checkup, and then rounds in which pairs of nodes measure their path.
#pragma once

#include "doctor/report.hpp"
#include "plan/policy.hpp"
#include "util/clock.hpp"

namespace moor::doctor {

struct Options {
    plan::PolicySources sources;
    std::uint32_t rounds = 7;
    Duration timeout = std::chrono::seconds(3);
    bool shows_progress = true;
};

// Every task of the job calls it, and one of them gets the report.
std::optional<Report> run(Options orders);

} // namespace moor::doctor
