#include "agent/task_launcher.hpp"

#include "agent/library_redirect.hpp"
#include "os/affinity.hpp"
#include "os/unix_socket.hpp"
#include "rpc/blocking_connection.hpp"
#include "rpc/daemons.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/task_variables.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>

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
    bool has_folder = false;
    int error = 0;
};

// The share of one of the `tasks` that have these units between them.
CpuSet share_of(std::size_t task, std::size_t tasks, const std::vector<CpuSet>& units,
                const rpc::Binding& binding)
{
    std::size_t first = task * binding.width;
    std::size_t end = first + binding.width;
    if (binding.mode == rpc::Binding::Mode::automatic) {
        first = task * units.size() / tasks;
        end = (task + 1) * units.size() / tasks;
    }
    CpuSet share;
    for (std::size_t unit = first; unit < end && !units.empty(); unit++) {
        for (const unsigned cpu : units[unit % units.size()].list()) {
            share.add(cpu);
        }
    }
    return share;
}

// The ends to read and to write. The system may have no terminal to spare, and then gives neither.
std::pair<os::Descriptor, os::Descriptor> open_terminal()
{
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    os::Descriptor reader(posix_openpt(flags));
    os::Descriptor writer(reader && unlockpt(reader.get()) == 0 ? ioctl(reader.get(), TIOCGPTPEER, flags)
                                                                : -1);
    termios modes = {};
    if (tcgetattr(writer.get(), &modes) != 0) {
        return {};
    }
    cfmakeraw(&modes);
    tcsetattr(writer.get(), TCSANOW, &modes);
    return {std::move(reader), std::move(writer)};
}

} // namespace

os::Descriptor open_stream(const rpc::OutputStream& stream, bool as_terminal)
{
    std::pair<os::Descriptor, os::Descriptor> ends;
    if (as_terminal) {
        ends = open_terminal();
    }
    if (!ends.first) {
        int numbers[2] = {};
        if (pipe2(numbers, O_CLOEXEC) != 0) {
            fail_system("cannot make a pipe for the output of rank {} (see ulimit -n)", stream.rank);
        }
        ends = {os::Descriptor(numbers[0]), os::Descriptor(numbers[1])};
    }
    rpc::BlockingConnection(os::Descriptor(fcntl(rpc::inherited::streams, F_DUPFD_CLOEXEC, 0)))
        .send(stream, ends.first);
    return std::move(ends.second);
}

std::vector<CpuSet> share_cpus(const std::vector<CpuSet>& units, const std::vector<CpuSet>& groups,
                               std::size_t tasks, const rpc::Binding& binding)
{
    std::vector<CpuSet> shares(tasks);
    const std::size_t stride = std::max<std::size_t>(1, groups.size());
    for (std::size_t group = 0; group < stride && binding.mode != rpc::Binding::Mode::none; group++) {
        std::vector<CpuSet> within = units;
        std::erase_if(within,
                      [&](const CpuSet& unit) { return !groups.empty() && (unit & groups[group]).empty(); });
        const std::size_t members = (tasks + stride - 1 - group) / stride;
        if (binding.mode == rpc::Binding::Mode::automatic && members > within.size()) {
            return std::vector<CpuSet>(tasks);
        }
        for (std::size_t member = 0; member < members; member++) {
            shares[member * stride + group] = share_of(member, members, within, binding);
        }
    }
    return shares;
}

TaskLauncher::TaskLauncher(const rpc::AgentConfig& brief, NicAssigner& pinboard,
                           ForeignMpiListener& foreign_mpi)
    : brief_(brief),
      pinboard_(pinboard),
      foreign_mpi_(foreign_mpi),
      uses_network_(brief.nodes > 1 || !brief.network_options.policy(brief.environment).shared_memory),
      shares_(brief.ranks.size()),
      errors_(os::socket_pair())
{
    using Mode = rpc::Binding::Mode;
    const std::size_t tasks = brief.ranks.size();
    const rpc::Binding& binding = brief.command.binding;
    const bool could_share =
        (tasks > 1 || binding.spread) && std::cmp_less_equal(tasks, survey::own_cpus().size());
    if (binding.mode == Mode::fixed || (binding.mode == Mode::automatic && could_share)) {
        shares_ = share_cpus(survey::cpus_by_level(binding.unit),
                             binding.spread ? survey::cpus_by_level(*binding.spread) : std::vector<CpuSet>(),
                             tasks, binding);
    }
    getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

const os::Environment& TaskLauncher::environment_of(int application)
{
    const auto [entry, is_new] = environments_.try_emplace(application, brief_.environment);
    os::Environment& environment = entry->second;
    if (is_new) {
        const rpc::Program& program = brief_.command.programs[application];
        os::set_variables(environment, program.variables);
        os::set_variables(environment, redirect_to_moor(program, environment, agents_library_folder()));
    }
    return environment;
}

pid_t TaskLauncher::start(std::size_t local)
{
    const rpc::LaunchCommand& command = brief_.command;
    const Rank rank = brief_.ranks[local];
    const int application = command.application_of(rank);
    Task task = {rank, application, shares_[local], environment_of(application)};
    rpc::replace_task_variables(task.environment, {rank, brief_.size, brief_.ranks});
    if (brief_.size > 1) {
        rpc::redirect_pmi(task.environment, foreign_mpi_.address_for(local), rank);
    }
    const rpc::VariableSetter set = [&](const char* name, const std::string& value) {
        os::set_variable(task.environment, name, value);
    };
    rpc::RankEnv ticket = {rank, brief_.size, brief_.socket, brief_.network_options,
                           rpc::LauncherFingerprint::from(task.environment)};
    ticket.application = task.application;
    ticket.universe = command.universe;
    ticket.export_variables(set);
    if (uses_network_) {
        const CpuSet cpus = task.cpus.empty() ? survey::own_cpus() : task.cpus;
        rpc::set_nic_variables(pinboard_.pin(local, cpus, false).task, set);
    }
    if (command.streams.are_relayed) {
        task.output = open_stream({rank, false}, command.streams.is_terminal);
        task.errors = command.streams.are_merged ? os::Descriptor() : open_stream({rank, true}, false);
    }

    const pid_t child = fork();
    if (child < 0) {
        fail_system("cannot start rank {} (see ulimit -u)", rank);
    }
    if (child == 0) {
        become_task(task);
    }
    return child;
}

void TaskLauncher::become_task(const Task& task)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != agent_) {
        _exit(1);
    }
    if (!task.cpus.empty()) {
        os::bind_to_cpus(task.cpus);
    }
    if (task.rank != 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    if (task.output) {
        dup2(task.output.get(), STDOUT_FILENO);
        dup2((task.errors ? task.errors : task.output).get(), STDERR_FILENO);
    }
    setrlimit(RLIMIT_NOFILE, &descriptor_limit_);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    const rpc::Program& program = brief_.command.programs[task.application];
    const std::vector<char*> arguments = os::to_c_strings(program.arguments);
    std::vector<char*> variables = os::to_c_strings(task.environment);
    environ = variables.data(); // the search goes by the task's own PATH
    char as_typed[PATH_MAX] = {};
    if (!program.folder.empty()) {
        char entered[PATH_MAX];
        if (realpath(arguments[0], as_typed) == nullptr) {
            as_typed[0] = '\0';
        }
        if (chdir(program.folder.c_str()) != 0 || getcwd(entered, sizeof entered) == nullptr) {
            give_up(task.application, false);
        }
        setenv("PWD", entered, 1);
    }
    execvp(arguments[0], arguments.data());

    // Users of other launchers name a program in either working folder, and with no "./". A folder in PATH
    // that cannot be searched makes any miss look like a refusal.
    if (errno == EACCES && std::strchr(arguments[0], '/') == nullptr) {
        errno = ENOENT;
    }
    for (const char* path : {arguments[0], &as_typed[0]}) {
        if (errno == ENOENT) {
            execv(path, arguments.data());
        }
    }
    give_up(task.application, true);
}

void TaskLauncher::give_up(int application, bool has_folder)
{
    const FailedStart failure = {application, has_folder, errno};
    send(errors_.second.get(), &failure, sizeof failure, MSG_DONTWAIT);
    _exit(status_not_found);
}

std::optional<rpc::Abort> TaskLauncher::failure_to_start()
{
    FailedStart failure;
    if (recv(errors_.first.get(), &failure, sizeof failure, MSG_DONTWAIT) <= 0) {
        return std::nullopt;
    }
    const rpc::Program& program = brief_.command.programs.at(failure.application);
    return rpc::Abort{failure.error == ENOENT && failure.has_folder ? status_not_found : status_not_runnable,
                      fmt::format("cannot {} on {}: {}",
                                  failure.has_folder ? "run " + program.arguments[0]
                                                     : "enter the working folder " + program.folder,
                                  brief_.node_name, std::generic_category().message(failure.error))};
}

} // namespace moor::agent
