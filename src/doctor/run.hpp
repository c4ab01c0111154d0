// One run of `moorctl doctor`: each node's own checks, then rounds in which pairs of nodes measure their
// path.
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
    std::string capture = {}; // the file to save; if it is empty, no traffic job runs either
};

// Every task of the job must call this. Only the leader gets a report.
std::optional<Report> run(Options options);

} // namespace moor::doctor
