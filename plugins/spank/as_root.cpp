#include "plugins/spank/as_root.hpp"

#include "plugins/common/task.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace moor::plugin {
namespace {

// The batch script, the extern step and salloc's shell have ids from here up.
constexpr std::uint32_t first_special_step = 0xfffffff0;

constinit StepState this_step;
constinit int exit_report_writer = -1;

// Valid only until slurmstepd has bound the tasks, because it then sets the variable in any case.
bool has_cpu_bind_option(spank_t spank)
{
    char type[64] = {};
    spank_getenv(spank, "SLURM_CPU_BIND_TYPE", type, sizeof type);
    return type[0] != '\0';
}

} // namespace

const StepState& step_state()
{
    return this_step;
}

bool is_regular_step(spank_t spank)
{
    std::uint32_t step = first_special_step;
    spank_get_item(spank, S_JOB_STEPID, &step);
    return step < first_special_step;
}

void prepare_step_as_root(spank_t spank)
{
    if (!is_regular_step(spank)) {
        return;
    }
    spank_setenv(spank, spank_marker, "1", 1);
    this_step.user_binds_cpus = has_cpu_bind_option(spank);
    if (int ends[2] = {}; pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        this_step.exit_reports = ends[0];
        exit_report_writer = ends[1];
    }
}

// The pipe is non-blocking and slurmstepd keeps its reading end open, so the write cannot block or raise
// SIGPIPE.
void report_task_exit_as_root(spank_t spank)
{
    rpc::ExitReport report;
    if (exit_report_writer >= 0 && spank_get_item(spank, S_TASK_ID, &report.local) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_TASK_EXIT_STATUS, &report.wait_status) == ESPANK_SUCCESS) {
        [[maybe_unused]] const ssize_t written = write(exit_report_writer, &report, sizeof report);
    }
}

} // namespace moor::plugin
