// The variables that tell a process which task it is, and how to tell them from those that it has inherited
// from a task of another job or step.
#pragma once

#include "rpc/messages.hpp"
#include "slurm/allocation.hpp"

#include <span>

namespace moor::rpc {

struct TaskPosition {
    Rank rank = 0;
    Rank size = 1;
    std::span<const Rank> local_ranks; // on its node, ascending

    std::size_t local_rank() const;
};

// Sets MOOR_LOCAL_RANK and MOOR_LOCAL_COUNT, and notes the job and step that the task's variables are for.
void set_position_variables(const TaskPosition& place, const os::Environment& environment,
                            const VariableSetter& set);

// Where Moor is the launcher. It replaces what an earlier launcher said, with Moor's, Hydra's and Slurm's
// names.
void replace_task_variables(os::Environment& environment, const TaskPosition& place);

// Sends any other MPI library to `address`, in place of the PMI and PMIx that the task has inherited.
void redirect_pmi(os::Environment& environment, const PmiAddress& address, Rank rank);

// The names of the variables that `redirect_pmi` has set, and that no later launcher has replaced.
std::vector<const char*> redirected_pmi_variables(const os::Environment& environment);

// Removes what Moor gave to an earlier task, and keeps what another launcher has set since.
void drop_moor_task_variables(os::Environment& environment);

// Without the variables of a task that has submitted this job, or started this step.
os::Environment without_inherited_task_variables(os::Environment environment);

// Whether that is the namespace that srun --mpi=pmix gave to this very step.
bool is_pmix_of_step(std::string_view pmix_namespace, const slurm::Allocation& allocation);

// Identifies this rank's PMI-1 socket on the node. Nothing if PMI_FD is unset, or a wrapper has closed it.
std::optional<std::string> pmi_socket_id(const os::Environment& environment);

} // namespace moor::rpc
