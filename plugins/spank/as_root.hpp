// The code that runs as root in slurmstepd, apart from registering the options and storing their values.
//
// It sets one variable, opens one pipe, and writes the tasks' exit statuses into that pipe for the agent.
// It parses no input from the user, opens no file or socket, and starts no process.
#pragma once

#include "plugins/spank/spank_api.hpp"

namespace moor::plugin {

// What the root code leaves for the tasks, which inherit it when slurmstepd forks them.
struct StepState {
    int exit_reports = -1;        // the pipe's reading end; -1 makes the agent watch the tasks itself
    bool user_binds_cpus = false; // the user gave --cpu-bind
};

const StepState& step_state();

// False for the batch script, the extern step and salloc's shell.
bool is_regular_step(spank_t spank);

// Called once for each step, before slurmstepd forks the tasks.
void prepare_step_as_root(spank_t spank);

// Called when slurmstepd has reaped a task.
void report_task_exit_as_root(spank_t spank);

} // namespace moor::plugin
