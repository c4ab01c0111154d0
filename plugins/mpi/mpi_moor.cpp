// mpi_moor.so: `srun --mpi=moor`, which needs no PMIx, and no SPANK plugin either.
//
// Slurm installs no header for this kind of plugin. Its structures are left opaque, which keeps these
// signatures the same from release to release. As root it does nothing.
#include "plugins/common/srun.hpp"
#include "plugins/common/task.hpp"

#include <slurm/slurm_errno.h>
#include <slurm/slurm_version.h>

#include <mutex>

using namespace moor;

#pragma GCC visibility push(default)
extern "C" {

int slurm_env_array_overwrite(char*** environment, const char* name, const char* value);
void slurm_unsetenvp(char** environment, const char* name);

extern const char plugin_name[] = "Moor MPI";
extern const char plugin_type[] = "mpi/moor";
extern const std::uint32_t plugin_version = SLURM_VERSION_NUMBER;
extern const std::uint32_t plugin_id = 0x6d6f6f72; // "moor"; Slurm's own are 101 to 108

// The result is the state that mpi_p_client_fini receives. Null would mean failure.
void* mpi_p_client_prelaunch(const void* /*step*/, char*** environment)
{
    static std::mutex one_hub; // srun launches the components of a heterogeneous job in threads
    plugin::ignore_exceptions([&] {
        const std::lock_guard lock(one_hub);
        slurm_env_array_overwrite(environment, plugin::StepHub::variable, plugin::start_step_hub({}).c_str());
    });
    return &one_hub;
}

// Any result but 0 becomes srun's exit status.
int mpi_p_client_fini(void* /*state*/)
{
    int status = 0;
    plugin::ignore_exceptions([&] { status = plugin::status_from_hub(); });
    return status;
}

int mpi_p_slurmstepd_prefork(const void* /*step*/, char*** /*environment*/)
{
    return SLURM_SUCCESS;
}

int mpi_p_slurmstepd_task(const void* /*task*/, char*** environment)
{
    plugin::ignore_exceptions([&] {
        slurm_env_array_overwrite(environment, plugin::mpi_marker, "1");
        const plugin::TaskHook hook = {os::copy_environment(*environment),
                                       [=](const char* name, const std::string& value) {
                                           slurm_env_array_overwrite(environment, name, value.c_str());
                                       },
                                       [=](const char* name) { slurm_unsetenvp(*environment, name); }};
        if (!os::get_variable(hook.environment, plugin::spank_marker)) {
            plugin::prepare_task(hook);
        }
    });
    return SLURM_SUCCESS;
}

// The plugin has nothing in mpi.conf: a site's arguments are the SPANK plugin's.
void mpi_p_conf_options(void** /*options*/, int* /*count*/) {}

void mpi_p_conf_set(void* /*table*/) {}

void* mpi_p_conf_get()
{
    return nullptr;
}

void* mpi_p_conf_get_printable()
{
    return nullptr;
}
}
#pragma GCC visibility pop
