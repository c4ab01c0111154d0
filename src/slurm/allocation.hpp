// What Slurm's variables say of this process's job and step. No other code interprets them.
//
// sbatch and salloc pass on the whole environment of whoever called them, so a job may hold the variables of
// its submitter's step, or of its submitter's components. Those are told apart here, and left out.
#pragma once

#include "os/process.hpp"
#include "util/ids.hpp"
#include "util/ip_address.hpp"

#include <optional>

namespace moor::slurm {

// Reads one of Slurm's counts for each node, in which "4(x2),1" is 4, 4 and 1. Anything else gives none.
std::vector<Rank> parse_node_counts(std::string_view text);

// A step, as one of its tasks sees it. The numbers count across all the components of a heterogeneous job.
struct SlurmStep {
    std::string id;
    Rank tasks = 0;
    std::uint32_t nodes = 0;
    Rank rank = 0;
    std::vector<Rank> local_ranks; // of the tasks on this node; none if Slurm's list cannot be read
    bool has_terminal = false;     // srun --pty, in which only task 0 is heard
    Ports reserved_ports;
    std::vector<IpAddress> srun_addresses; // where this node sees srun
    std::optional<IpAddress> launch_address;

    // Believes the variables, which only code that slurmstepd runs for a task may do.
    static SlurmStep from(const os::Environment& environment);
};

struct Allocation {
    // A heterogeneous job has several.
    struct Component {
        std::string job;
        std::string nodes;                // such as "n[1-3]"
        std::vector<Rank> tasks_per_node; // in a step they are the step's, which may have fewer nodes
        std::vector<Rank> cpus_per_node;
        int cpus_per_task = 1;
        bool divides_gpus = false; // it asked for them by the task or in all, and not by the node
    };

    std::string job;       // empty outside Slurm
    std::string node_name; // Slurm's name for this node; empty on a login node
    int cpus_per_task = 1;
    bool has_gpus = false;
    std::vector<Component> components;
    std::optional<SlurmStep> step; // none in a batch script, and in salloc's shell on the login node

    static Allocation from(const os::Environment& environment);

    bool is_heterogeneous() const { return components.size() > 1; }

    // Whether "JOB.STEP" names this process's step.
    bool is_own_step(std::string_view name) const;

    // Whether other tasks of the step run the same command as this one.
    bool has_other_tasks() const { return step && step->tasks > 1 && !step->has_terminal; }
};

// MPI_UNIVERSE_SIZE where the launcher does not say: the tasks that fit into the Slurm allocation.
// Outside one, it is the CPUs that this process may use. It is never less than `size`.
Rank default_universe(const os::Environment& environment, Rank size);

} // namespace moor::slurm
