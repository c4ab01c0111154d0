// spank_moor.so: the options, the hub in srun, and the agent and the pinning on each node.
//
// As root it only makes a pipe and writes tasks' exit statuses into it. No hook ever fails.
#include "plugins/common/srun.hpp"
#include "plugins/common/task.hpp"
#include "util/log.hpp"

#include <fcntl.h>

#pragma GCC visibility push(default)
extern "C" {
#include <slurm/spank.h>

// In C++, a constant that is not declared extern first is private to its file.
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(moor, 1)
}
#pragma GCC visibility pop

using namespace moor;

namespace {

// The batch script, the extern step and salloc's shell have ids from here up.
constexpr std::uint32_t first_special_step = 0xfffffff0;

enum OptionCode { iface_option, provider_option, explain_option };

int exit_report_pipe[2] = {-1, -1};
bool user_has_bound = false;

rpc::NetworkOptions& given_options()
{
    static rpc::NetworkOptions options;
    return options;
}

rpc::NetworkOptions wishes_with(int count, char** arguments)
{
    rpc::NetworkOptions wishes = given_options();
    wishes.plugstack_arguments.assign(arguments, arguments + count);
    return wishes;
}

std::optional<std::string>& place_for(rpc::NetworkOptions& wishes, int code)
{
    return code == iface_option ? wishes.iface : code == provider_option ? wishes.provider : wishes.explain;
}

// A bad value is refused where it was typed. On a node it is left for MPI_Init to report.
int take_option(int code, const char* value, int remote)
{
    int result = 0;
    plugin::harmlessly([&] {
        // Slurm passes on a missing optional value as it printed it.
        const std::string text = value == nullptr || value == std::string_view("(null)") ? "" : value;
        place_for(given_options(), code) = text;
        if (remote == 0) {
            rpc::NetworkOptions alone;
            place_for(alone, code) = text;
            for (const std::string& error : alone.policy({}).errors) {
                report(error);
                result = -1;
            }
        }
    });
    return result;
}

bool is_regular_step(spank_t spank)
{
    std::uint32_t step = first_special_step;
    spank_get_item(spank, S_JOB_STEPID, &step);
    return step < first_special_step;
}

// It holds only until slurmstepd has bound the tasks, which sets the variable whatever the user said.
bool has_cpu_bind_option(spank_t spank)
{
    char type[64] = {};
    spank_getenv(spank, "SLURM_CPU_BIND_TYPE", type, sizeof type);
    return type[0] != '\0';
}

} // namespace

int slurm_spank_init(spank_t spank, int /*count*/, char** /*arguments*/)
{
    enum { required_value = 1, optional_value = 2 };
    const auto offer = [spank](const char* name, const char* value, int kind, int code, const char* usage) {
        spank_option option = {const_cast<char*>(name),
                               const_cast<char*>(value),
                               const_cast<char*>(usage),
                               kind,
                               code,
                               take_option};
        spank_option_register(spank, &option);
    };
    offer("moor-iface", "LIST", required_value, iface_option,
          "Network interfaces that Moor MPI may use: ib0, mlx5_0:1, ib*, 10.2.0.0/16, ^eno*.");
    offer("moor-provider", "LIST", required_value, provider_option,
          "libfabric providers that Moor MPI may use: verbs, efa, tcp, ^psm3.");
    offer("moor-explain", "text|json", optional_value, explain_option,
          "Show which network Moor MPI chose, and why.");
    return ESPANK_SUCCESS;
}

// Of srun's hooks, this is the last whose environment reaches every component of a heterogeneous job.
int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments)
{
    if (spank_context() == S_CTX_LOCAL) {
        plugin::harmlessly([&] { plugin::open_hub(wishes_with(count, arguments)); });
    } else if (spank_context() == S_CTX_REMOTE && is_regular_step(spank)) {
        spank_setenv(spank, plugin::spank_marker, "1", 1);
        user_has_bound = has_cpu_bind_option(spank);
        if (pipe2(exit_report_pipe, O_CLOEXEC | O_NONBLOCK) != 0) {
            exit_report_pipe[0] = -1; // the agent then watches the tasks itself
        }
    }
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int count, char** arguments)
{
    plugin::harmlessly([&] {
        char** environment = nullptr;
        spank_get_item(spank, S_JOB_ENV, &environment);
        const plugin::TaskHook hook = {os::copy_environment(environment),
                                       [spank](const char* name, const std::string& value) {
                                           spank_setenv(spank, name, value.c_str(), 1);
                                       },
                                       [spank](const char* name) { spank_unsetenv(spank, name); },
                                       wishes_with(count, arguments),
                                       exit_report_pipe[0],
                                       !user_has_bound};
        is_regular_step(spank) ? plugin::prepare_task(hook) : plugin::forget_inherited_rank(hook);
    });
    return ESPANK_SUCCESS;
}

// slurmstepd keeps the pipe's other end open too, so a write can neither block nor raise SIGPIPE.
int slurm_spank_task_exit(spank_t spank, int /*count*/, char** /*arguments*/)
{
    rpc::ExitReport report;
    if (exit_report_pipe[0] >= 0 && spank_get_item(spank, S_TASK_ID, &report.local) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_TASK_EXIT_STATUS, &report.wait_status) == ESPANK_SUCCESS) {
        [[maybe_unused]] const ssize_t written = write(exit_report_pipe[1], &report, sizeof report);
    }
    return ESPANK_SUCCESS;
}
