// spank_moor.so: dispatches Slurm's SPANK hooks. No hook ever fails.
//
//     in srun, as the user         parse the options and start the hub     options.cpp, common/srun.cpp
//     in slurmstepd, as root       report the tasks' exit statuses         as_root.cpp
//     in each task, as the user    start the agent and assign a NIC        common/task.cpp
#include "plugins/common/srun.hpp"
#include "plugins/common/task.hpp"
#include "plugins/spank/as_root.hpp"
#include "plugins/spank/options.hpp"

#pragma GCC visibility push(default)
extern "C" {
// In C++, a constant has internal linkage unless it is declared extern first.
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(moor, 1)
}
#pragma GCC visibility pop

using namespace moor;

int slurm_spank_init(spank_t spank, int /*count*/, char** /*arguments*/)
{
    plugin::register_options(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments)
{
    if (spank_context() == S_CTX_LOCAL) {
        plugin::ignore_exceptions(
            [&] { plugin::on_srun_options(plugin::network_options(count, arguments)); });
    } else if (spank_context() == S_CTX_REMOTE) {
        plugin::prepare_step_as_root(spank);
    }
    return ESPANK_SUCCESS;
}

// In srun, once the step has its nodes.
int slurm_spank_local_user_init(spank_t spank, int count, char** arguments)
{
    plugin::ignore_exceptions([&] {
        std::uint32_t nodes = 1;
        spank_get_item(spank, S_JOB_NNODES, &nodes);
        plugin::start_step_hub(plugin::network_options(count, arguments), nodes);
    });
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int count, char** arguments)
{
    plugin::ignore_exceptions([&] {
        char** environment = nullptr;
        spank_get_item(spank, S_JOB_ENV, &environment);
        const plugin::TaskHook hook = {os::copy_environment(environment),
                                       [spank](const char* name, const std::string& value) {
                                           spank_setenv(spank, name, value.c_str(), 1);
                                       },
                                       [spank](const char* name) { spank_unsetenv(spank, name); },
                                       plugin::network_options(count, arguments),
                                       plugin::step_state().exit_reports,
                                       !plugin::step_state().user_binds_cpus};
        if (plugin::is_regular_step(spank)) {
            plugin::prepare_task(hook);
        } else {
            plugin::drop_inherited_rank(hook);
        }
    });
    return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/)
{
    plugin::report_task_exit_as_root(spank);
    return ESPANK_SUCCESS;
}
