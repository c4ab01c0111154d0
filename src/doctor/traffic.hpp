// The program of doctor's traffic job. It checks every protocol of the engine, as the ranks of an MPI job
// would use it. Each rank sends to the next, so the work of one rank does not grow with the job.
#pragma once

#include "util/clock.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::doctor {

// The steps in their order. The first is the job's start, and the last its end.
std::vector<std::string> traffic_steps();

// A rank prints one line for each step that it has finished.
struct StepLine {
    std::size_t step = 0;
    Duration time = {}; // of one repetition
    std::string error = {};

    static std::optional<StepLine> parse(std::string_view line);
};

// Runs as one rank. After the job's start, it goes on with `first_step`.
void run_traffic(std::size_t first_step);

} // namespace moor::doctor
