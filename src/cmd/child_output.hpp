// Runs another program, and reads what it prints.
#pragma once

#include "os/environment.hpp"

#include <chrono>
#include <functional>

namespace moor::cmd {

struct ChildCommand {
    std::vector<std::string> words; // for env(1), which looks for the program in the PATH
    os::Environment environment;
    std::chrono::seconds timeout;
};

// Gives its standard output to `on_output`, piece by piece, and returns its wait status. Its standard error
// is passed on with control characters escaped. Throws an Error, and kills the program, if it takes too long.
int run_child(const ChildCommand& command, const std::function<void(std::string_view)>& on_output);

// Applies `printable` to each line.
std::string printable_lines(std::string_view text);

} // namespace moor::cmd
