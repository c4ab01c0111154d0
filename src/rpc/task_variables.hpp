// Sets the environment variables that identify a task, and removes those that a process has inherited from a
// task of another job or step.
#pragma once

#include "rpc/messages.hpp"
#include "rpc/rank_env.hpp"
#include "slurm/allocation.hpp"

#include <span>

namespace moor::rpc {

struct TaskPosition {
    Rank rank = 0;
    Rank size = 1;
    std::span<const Rank> local_ranks; // on its node, ascending

    std::size_t local_rank() const;
};

// Sets MOOR_LOCAL_RANK and MOOR_LOCAL_COUNT, and records the Slurm job and step that they belong to.
void set_position_variables(const TaskPosition& position, const os::Environment& environment,
                            const VariableSetter& set);

// For tasks that Moor launches. Replaces an earlier launcher's variables with new ones, under Moor's, Hydra's
// and Slurm's names.
void replace_task_variables(os::Environment& environment, const TaskPosition& position);

// Points the PMI and PMIx variables at `address`, so that the agent notices a task that initializes another
// MPI.
void redirect_pmi(os::Environment& environment, const PmiAddress& address, Rank rank);

// The variables that `redirect_pmi` has set, and that no later launcher has replaced.
std::vector<const char*> redirected_pmi_variables(const os::Environment& environment);

// Removes the variables that Moor set for an earlier task, and keeps those that another launcher has set
// since.
void drop_moor_task_variables(os::Environment& environment);

// Removes the variables of the task that submitted this job, or started this step.
os::Environment without_inherited_task_variables(os::Environment environment);

// Whether this is the namespace that srun --mpi=pmix created for the allocation's own step.
bool is_pmix_of_step(std::string_view pmix_namespace, const slurm::Allocation& allocation);

// Identifies this rank's PMI-1 socket on the node. Nothing if PMI_FD is unset, or a wrapper has closed it.
std::optional<std::string> pmi_socket_id(const os::Environment& environment);

} // namespace moor::rpc
