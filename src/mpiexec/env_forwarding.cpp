#include "mpiexec/env_forwarding.hpp"

#include "slurm/allocation.hpp"

namespace moor::mpiexec {

os::Environment basic_variables(os::Environment environment)
{
    std::erase_if(environment, [](const std::string& entry) {
        return !os::name_matches(entry, {"PATH", "LD_LIBRARY_PATH", "HOME", "PWD", "USER", "LOGNAME", "SHELL",
                                         "MOOR_*", "SLURM*", "PBS_*"});
    });
    return environment;
}

os::Environment srun_environment(os::Environment environment)
{
    const auto allocation = slurm::Allocation::from(environment);

    // srun also reads each of these with a component's suffix.
    os::unset_variables(environment,
                        {"SLURM_*_PER_TASK*", "SRUN_CPUS_PER_TASK", "SLURM_NTASKS_PER_*", "SLURM_GPUS",
                         "SLURM_GPUS_HET_*", "SLURM_HOSTFILE", "SLURM_DISTRIBUTION*", "SLURM_CPU_BIND*",
                         "SLURM_GPU_BIND*", "SLURM_TRES_BIND*", "SLURM_STD*MODE", "SLURM_EXACT",
                         "SLURM_EXCLUSIVE", "SLURM_HINT"});
    if (!allocation.is_heterogeneous()) { // inherited from the submitter; srun would obey them
        os::unset_variables(environment, {"SLURM_HET_SIZE", "SLURM_PACK_SIZE", "SLURM_*_GROUP_[0-9]*"});
    }
    // From Slurm 23.11 this gives a step all of the job's GPUs on its nodes, and older releases ignore it.
    // Other jobs do without, since such a step gets no reserved ports.
    if (allocation.has_gpus) {
        os::set_variable(environment, "SLURM_EXTERNAL_LAUNCHER", "1");
    }
    return environment;
}

os::Environment merge_exports(os::Environment host_environment, const os::Environment& exported, bool by_srun)
{
    if (by_srun) { // these describe the proxies' step, not the job
        os::unset_variables(host_environment,
                            {"SLURM_EXTERNAL_LAUNCHER", "SLURM_TASKS_PER_NODE", "SLURM_NTASKS_PER_NODE"});
    }
    for (const std::string& entry : exported) {
        const bool is_local =
            os::is_login_variable(entry) || os::name_matches(entry, {"SLURMD_NODENAME", "SLURM_CPU_BIND*"});
        if (!is_local && !(by_srun && os::get_variable(host_environment, entry.substr(0, entry.find('='))))) {
            os::set_variables(host_environment, {entry});
        }
    }
    return host_environment;
}

} // namespace moor::mpiexec
