#include "launch/exports.hpp"

#include "boot/allocation.hpp"

namespace moor::launch {

boot::Environment basic_variables(boot::Environment environment)
{
    std::erase_if(environment, [](const std::string& entry) {
        return !boot::is_named(entry, {"PATH", "LD_LIBRARY_PATH", "HOME", "PWD", "USER", "LOGNAME", "SHELL",
                                       "MOOR_*", "SLURM*", "PBS_*"});
    });
    return environment;
}

boot::Environment for_srun(boot::Environment environment)
{
    const auto allocation = boot::Allocation::in(environment);

    // srun also reads each of these with a component's suffix.
    boot::unset_variables(environment,
                          {"SLURM_*_PER_TASK*", "SRUN_CPUS_PER_TASK", "SLURM_NTASKS_PER_*", "SLURM_GPUS",
                           "SLURM_GPUS_HET_*", "SLURM_HOSTFILE", "SLURM_DISTRIBUTION*", "SLURM_CPU_BIND*",
                           "SLURM_GPU_BIND*", "SLURM_TRES_BIND*", "SLURM_STD*MODE", "SLURM_EXACT",
                           "SLURM_EXCLUSIVE", "SLURM_HINT"});
    if (!allocation.is_heterogeneous()) { // they are a submitter's, and srun would believe them
        boot::unset_variables(environment, {"SLURM_HET_SIZE", "SLURM_PACK_SIZE", "SLURM_*_GROUP_[0-9]*"});
    }
    // From Slurm 23.11 this gives a step all of the job's GPUs on its nodes, and older releases ignore it.
    // Other jobs do without, since such a step gets no reserved ports.
    if (allocation.has_gpus) {
        boot::set_variable(environment, "SLURM_EXTERNAL_LAUNCHER", "1");
    }
    return environment;
}

boot::Environment merge_exports(boot::Environment of_host, const boot::Environment& exported, bool by_srun)
{
    if (by_srun) { // they are about the wardens
        boot::unset_variables(of_host,
                              {"SLURM_EXTERNAL_LAUNCHER", "SLURM_TASKS_PER_NODE", "SLURM_NTASKS_PER_NODE"});
    }
    for (const std::string& entry : exported) {
        const bool is_local =
            boot::describes_login(entry) || boot::is_named(entry, {"SLURMD_NODENAME", "SLURM_CPU_BIND*"});
        if (!is_local && !(by_srun && boot::variable(of_host, entry.substr(0, entry.find('='))))) {
            boot::set_variables(of_host, {entry});
        }
    }
    return of_host;
}

} // namespace moor::launch
