#include "launch/exports.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>

namespace moor::launch {
namespace {

bool is_named(const std::string& entry, std::initializer_list<const char*> patterns)
{
    const std::string name = entry.substr(0, entry.find('='));
    return std::ranges::any_of(patterns,
                               [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

} // namespace

boot::Environment basic_variables(boot::Environment environment)
{
    std::erase_if(environment, [](const std::string& entry) {
        return !is_named(entry, {"PATH", "LD_LIBRARY_PATH", "HOME", "PWD", "USER", "LOGNAME", "SHELL",
                                 "MOOR_*", "SLURM*", "PBS_*"});
    });
    return environment;
}

boot::Environment for_srun(boot::Environment environment)
{
    std::erase_if(environment, [](const std::string& entry) {
        return is_named(entry, {"SLURM_*_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_NTASKS_PER_*",
                                "SLURM_HOSTFILE", "SLURM_DISTRIBUTION", "SLURM_CPU_BIND*", "SLURM_STD*MODE",
                                "SLURM_EXACT", "SLURM_EXCLUSIVE", "SLURM_HINT"});
    });
    return environment;
}

boot::Environment merge_exports(boot::Environment of_host, const boot::Environment& exported, bool by_srun)
{
    for (const std::string& entry : exported) {
        const bool is_local =
            is_named(entry, {"HOST", "HOSTNAME", "SSH_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
                             "DBUS_SESSION_BUS_ADDRESS", "SLURMD_NODENAME", "SLURM_CPU_BIND*"});
        if (!is_local && !(by_srun && boot::variable(of_host, entry.substr(0, entry.find('='))))) {
            boot::set_variables(of_host, {entry});
        }
    }
    return of_host;
}

} // namespace moor::launch
