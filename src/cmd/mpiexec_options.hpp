// mpiexec's command line.
#pragma once

#include "boot/step.hpp"

namespace moor::cmd {

struct MpiexecOptions {
    enum class Action { run, show_help, show_version } action = Action::run;
    Rank ranks = 1;
    boot::Command command;
};

// Throws an Error that says what is wrong.
MpiexecOptions read_mpiexec_options(int count, char** words);

extern const char* const mpiexec_help;

} // namespace moor::cmd
