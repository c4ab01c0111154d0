// What both plugins do in each task, as the job's user, just before exec.
#pragma once

#include "rpc/rank_env.hpp"
#include "rpc/step_config.hpp"

namespace moor::plugin {

// Set in the step's environment by the SPANK plugin. The mpi plugin's hook runs first, and if it sees this it
// leaves the task to the SPANK plugin, which knows the site's arguments and the user's options.
constexpr const char* spank_marker = "SLURM_MOOR_SPANK";

// Set by the mpi plugin, for whichever of the two prepares the task.
constexpr const char* mpi_marker = "SLURM_MOOR_MPI";

struct TaskHook {
    os::Environment environment;
    rpc::VariableSetter set;
    std::function<void(const char* name)> unset;
    rpc::NetworkOptions network_options = {};
    int exit_reports = -1;
    bool may_narrow_cpus = false; // the user has left the binding to Slurm
};

// Starts the node's agent if no other task has, gets the task's NIC from it, and sets the rank environment.
// An error is only recorded in the rank environment, because it matters only if the task goes on to use Moor.
void prepare_task(const TaskHook& hook);

// For a batch script or an interactive shell, which is no rank even if a rank submitted it.
void drop_inherited_rank(const TaskHook& hook);

// For the functions that Slurm calls. They must never throw or fail, because a failure in slurmstepd can
// drain the node.
template <class Action>
void ignore_exceptions(Action action) noexcept
{
    try {
        action();
    } catch (...) { // without a rank environment, a task joins its job as if there were no plugin
    }
}

} // namespace moor::plugin
