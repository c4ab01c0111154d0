// The variables that tell a process which task it is, and how to tell them from those that it has inherited
// from a task of another job or step.
#pragma once

#include "boot/allocation.hpp"
#include "boot/messages.hpp"

#include <span>

namespace moor::boot {

struct TaskPlace {
    Rank rank = 0;
    Rank size = 1;
    std::span<const Rank> local_ranks; // on its node, ascending

    std::size_t local_rank() const;
};

// Sets MOOR_LOCAL_RANK and MOOR_LOCAL_COUNT, and notes the job and step that the task's variables are for.
void show_place(const TaskPlace& place, const Environment& environment, const Setter& set);

// Where Moor is the launcher. It replaces what an earlier launcher said, with Moor's, Hydra's and Slurm's
// names.
void replace_task_variables(Environment& environment, const TaskPlace& place);

// Sends any other MPI library to `address`, in place of the PMI and PMIx that the task has inherited.
void offer_pmi(Environment& environment, const PmiAddress& address, Rank rank);

// The names of the variables that `offer_pmi` has set, and that no later launcher has replaced.
std::vector<const char*> offered_pmi_variables(const Environment& environment);

// Removes what Moor gave to an earlier task, and keeps what another launcher has set since.
void drop_moors_task_variables(Environment& environment);

// Without the variables of a task that has submitted this job, or started this step.
Environment without_other_tasks(Environment environment);

// Whether that is the namespace that srun --mpi=pmix gave to this very step.
bool is_pmix_of_step(std::string_view pmix_namespace, const Allocation& allocation);

} // namespace moor::boot
