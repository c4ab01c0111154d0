// What both plugins do in each task, as the job's user, just before exec.
#pragma once

#include "rpc/step_config.hpp"

namespace moor::plugin {

// Set in the step's environment by the SPANK plugin, which knows the site's arguments and the user's
// options. The mpi plugin's hook runs first, and then leaves the task to it.
constexpr const char* spank_marker = "SLURM_MOOR_SPANK";

// Set by the mpi plugin, for whichever of the two prepares the task.
constexpr const char* mpi_marker = "SLURM_MOOR_MPI";

struct TaskHook {
    os::Environment environment;
    rpc::VariableSetter set;
    std::function<void(const char* name)> unset;
    rpc::NetworkOptions wishes = {};
    int exit_reports = -1;
    bool may_narrow = false; // the user has left the binding to Slurm
};

// Starts the node's agent if no other task has, pins the task, and issues its ticket.
// Trouble goes into the ticket and fails nothing: it matters only if the task turns out to use Moor.
void prepare_task(const TaskHook& hook);

// For a batch script or an interactive shell, which is no rank even if a rank submitted it.
void forget_inherited_rank(const TaskHook& hook);

// For the functions that Slurm calls, which must let no exception out and must never fail: a failure in
// slurmstepd can drain the node.
template <class Action>
void harmlessly(Action action) noexcept
{
    try {
        action();
    } catch (...) { // a task with no ticket finds its job as it would with no plugin
    }
}

} // namespace moor::plugin
