// Runs work that may crash or hang in a child process, and collects what the child prints.
#pragma once

#include "util/clock.hpp"

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace moor::doctor {

struct ChildOutput {
    std::string failure = {};            // such as "made no progress for 30 s"; empty if it exited with 0
    std::vector<std::string> lines = {}; // those that were no progress; the first and the last, if many

    friend bool operator==(const ChildOutput&, const ChildOutput&) = default;

    void fields(auto& visit)
    {
        visit("failure", failure);
        visit("lines", lines);
    }
};

// `start` is given the descriptor for the child's output. `is_progress` sees each line of it. The child is
// killed if `patience` passes without progress.
ChildOutput watch_child(const std::function<pid_t(int output)>& start, Duration patience,
                        const std::function<bool(std::string_view line)>& is_progress);

// The path of this program, which has internal commands for such work.
std::string own_program();

} // namespace moor::doctor
