#include "agent/task_launcher.hpp"

#include "agent/cpu_shares.hpp"
#include "agent/library_redirect.hpp"
#include "agent/output_stream.hpp"
#include "os/affinity.hpp"
#include "os/process.hpp"
#include "os/unix_socket.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/task_variables.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <system_error>

namespace moor::agent {
namespace {

constexpr int status_not_runnable = 126;
constexpr int status_not_found = 127;

struct FailedStart {
    int application = 0;
    bool has_entered_folder = false;
    int error = 0;
};

} // namespace

TaskLauncher::TaskLauncher(const rpc::AgentConfig& config, NicAssigner& nic_assigner,
                           ForeignMpiListener& foreign_mpi)
    : config_(config),
      nic_assigner_(nic_assigner),
      foreign_mpi_(foreign_mpi),
      uses_network_(config.nodes > 1 || !config.network_options.policy(config.environment).shared_memory),
      shares_(config.ranks.size()),
      exec_errors_(os::socket_pair())
{
    using Mode = rpc::Binding::Mode;
    const std::size_t tasks = config.ranks.size();
    const rpc::Binding& binding = config.command.binding;
    const bool could_share =
        (tasks > 1 || binding.spread) && std::cmp_less_equal(tasks, os::own_cpus().size());
    if (binding.mode == Mode::fixed || (binding.mode == Mode::automatic && could_share)) {
        shares_ = share_cpus(survey::cpus_by_level(binding.unit),
                             binding.spread ? survey::cpus_by_level(*binding.spread) : std::vector<CpuSet>(),
                             tasks, binding);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

const os::Environment& TaskLauncher::environment_of(int application)
{
    const auto [entry, is_new] = environments_.try_emplace(application, config_.environment);
    os::Environment& environment = entry->second;
    if (is_new) {
        const rpc::Program& program = config_.command.programs[application];
        os::set_variables(environment, program.variables);
        os::set_variables(environment, redirect_to_moor(program, environment, agents_library_folder()));
    }
    return environment;
}

pid_t TaskLauncher::start(std::size_t local_rank)
{
    const rpc::LaunchCommand& command = config_.command;
    const Rank rank = config_.ranks[local_rank];
    const int application = command.application_of(rank);
    Task task = {rank, application, shares_[local_rank], environment_of(application)};
    rpc::replace_task_variables(task.environment, {rank, config_.size, config_.ranks});
    if (config_.size > 1) {
        rpc::redirect_pmi(task.environment, foreign_mpi_.address_for(local_rank), rank);
    }
    const rpc::VariableSetter set = [&](const char* name, const std::string& value) {
        os::set_variable(task.environment, name, value);
    };
    rpc::RankEnv rank_env = {rank,           config_.size,
                             config_.socket, config_.network_options,
                             config_.ranks,  rpc::LauncherFingerprint::from(task.environment)};
    rank_env.application = task.application;
    rank_env.universe = command.universe;
    rank_env.export_variables(set);
    if (uses_network_) {
        const CpuSet cpus = task.cpus.empty() ? os::own_cpus() : task.cpus;
        const os::GpuAccess gpu_access = os::own_gpu_access(task.environment);
        rpc::set_nic_variables(nic_assigner_.assign(local_rank, cpus, gpu_access, false).task, set);
    }
    if (command.streams.are_relayed) {
        task.output = open_output_stream({rank, false}, command.streams.is_terminal);
        task.errors = command.streams.are_merged ? os::Descriptor() : open_output_stream({rank, true}, false);
    }

    os::ChildSetup setup = {.parent_death_signal = SIGKILL, .cpus = task.cpus, .limits = {descriptor_limit_}};
    if (rank != 0) {
        setup.streams[STDIN_FILENO] = os::ChildSetup::null_input;
    }
    if (task.output) {
        setup.streams[STDOUT_FILENO] = task.output.get();
        setup.streams[STDERR_FILENO] = (task.errors ? task.errors : task.output).get();
    }
    const pid_t child = os::fork_and_exec(setup, [&] { exec_program(task); });
    if (child < 0) {
        fail_system("cannot start rank {} (see ulimit -u)", rank);
    }
    return child;
}

// Runs in the child.
void TaskLauncher::exec_program(const Task& task)
{
    const rpc::Program& program = config_.command.programs[task.application];
    const std::vector<char*> arguments = os::to_c_strings(program.arguments);
    std::vector<char*> variables = os::to_c_strings(task.environment);
    environ = variables.data(); // execvp must search the task's own PATH
    char as_typed[PATH_MAX] = {};
    if (!program.folder.empty()) {
        char entered[PATH_MAX];
        if (realpath(arguments[0], as_typed) == nullptr) {
            as_typed[0] = '\0';
        }
        if (chdir(program.folder.c_str()) != 0 || getcwd(entered, sizeof entered) == nullptr) {
            exit_with_error(task.application, false);
        }
        setenv("PWD", entered, 1);
    }
    execvp(arguments[0], arguments.data());

    // Other launchers also find a program in the new or the old working folder, and without "./", so try
    // both. execvp gives EACCES for a missing program if any folder in PATH cannot be searched.
    if (errno == EACCES && std::strchr(arguments[0], '/') == nullptr) {
        errno = ENOENT;
    }
    for (const char* path : {arguments[0], &as_typed[0]}) {
        if (errno == ENOENT) {
            execv(path, arguments.data());
        }
    }
    exit_with_error(task.application, true);
}

void TaskLauncher::exit_with_error(int application, bool has_entered_folder)
{
    const FailedStart failure = {application, has_entered_folder, errno};
    send(exec_errors_.second.get(), &failure, sizeof failure, MSG_DONTWAIT);
    _exit(status_not_found);
}

std::optional<rpc::Abort> TaskLauncher::failure_to_start()
{
    FailedStart failure;
    if (recv(exec_errors_.first.get(), &failure, sizeof failure, MSG_DONTWAIT) <= 0) {
        return std::nullopt;
    }
    const rpc::Program& program = config_.command.programs.at(failure.application);
    return rpc::Abort{failure.error == ENOENT && failure.has_entered_folder ? status_not_found
                                                                            : status_not_runnable,
                      fmt::format("cannot {} on {}: {}",
                                  failure.has_entered_folder ? "run " + program.arguments[0]
                                                             : "enter the working folder " + program.folder,
                                  config_.node_name, std::generic_category().message(failure.error))};
}

} // namespace moor::agent
