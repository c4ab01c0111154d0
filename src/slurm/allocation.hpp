// Reads this process's job and step from Slurm's environment variables. No other code interprets them.
//
// sbatch and salloc pass on their caller's whole environment, so a job may have inherited the variables of
// its submitter's step or components. This code recognizes those, and ignores them.
#pragma once

#include "os/process.hpp"
#include "util/ids.hpp"
#include "util/ip_address.hpp"

#include <optional>

namespace moor::slurm {

// Parses Slurm's per-node counts, in which "4(x2),1" means 4, 4 and 1. Returns none for any other text.
std::vector<Rank> parse_node_counts(std::string_view text);

// Parses ascending ranks such as "0,1,4". Returns none for any other text.
std::vector<Rank> parse_task_list(std::string_view text, std::string_view separator = ",");

// A step, as one of its tasks sees it. The numbers count across all the components of a heterogeneous job.
struct SlurmStep {
    std::string id;
    Rank tasks = 0;
    std::uint32_t nodes = 0;
    Rank rank = 0;
    std::vector<Rank> local_ranks; // of the tasks on this node; none if Slurm's list cannot be read
    bool has_terminal = false;     // srun --pty, which connects only task 0 to the terminal
    Ports reserved_ports;
    std::vector<IpAddress> srun_addresses; // at which this node can reach srun
    std::optional<IpAddress> launch_address;

    // Trusts the variables without checking whether they are inherited. Only a task's hook in slurmstepd may
    // do so.
    static SlurmStep from(const os::Environment& environment);
};

struct Allocation {
    // A heterogeneous job has several.
    struct Component {
        std::string job;
        std::string nodes;                // such as "n[1-3]"
        std::vector<Rank> tasks_per_node; // within a step, for the step, which may have fewer nodes
        std::vector<Rank> cpus_per_node;
        int cpus_per_task = 1;
        bool divides_gpus = false; // GPUs were requested per task or per job, not per node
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

// For a task: "JOB.STEP" for each component, separated by commas.
std::string step_names(const os::Environment& environment);

// The path of a Slurm command in the installation that this srun or slurmstepd is from. PATH may lack it.
std::string command_beside(pid_t process, std::string_view name);

// MPI_UNIVERSE_SIZE if the launcher gives none: the number of tasks that fit into the Slurm allocation, or
// outside one the number of CPUs that this process may use. It is never less than `size`.
Rank default_universe(const os::Environment& environment, Rank size);

} // namespace moor::slurm
