#include "agent/spawner.hpp"

#include "base/error.hpp"
#include "boot/socket.hpp"
#include "survey/survey.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>
#include <system_error>

namespace moor::agent {
namespace {

constexpr int status_not_runnable = 126;
constexpr int status_not_found = 127;

} // namespace

std::vector<plan::CpuSet> share_cores(const std::vector<plan::CpuSet>& cores, std::size_t tasks,
                                      boot::Binding binding)
{
    std::vector<plan::CpuSet> shares(tasks);
    for (std::size_t task = 0; task < tasks && !cores.empty(); task++) {
        if (binding == boot::Binding::core) {
            shares[task] = cores[task % cores.size()];
        } else if (binding == boot::Binding::automatic && tasks <= cores.size()) {
            const std::size_t end = (task + 1) * cores.size() / tasks;
            for (std::size_t core = task * cores.size() / tasks; core < end; core++) {
                for (const unsigned cpu : cores[core].list()) {
                    shares[task].add(cpu);
                }
            }
        }
    }
    return shares;
}

Spawner::Spawner(const boot::AgentBrief& brief, Pinboard& pinboard)
    : brief_(brief),
      pinboard_(pinboard),
      uses_network_(brief.nodes > 1 || !brief.wishes.policy(brief.environment).shared_memory),
      errors_(boot::connected_pair())
{
    const std::size_t tasks = brief.ranks.size();
    const boot::Binding binding = brief.command.binding;
    const bool may_bind =
        binding == boot::Binding::core || (binding == boot::Binding::automatic && tasks > 1 &&
                                           std::cmp_less_equal(tasks, survey::own_cpus().size()));
    shares_ = share_cores(may_bind ? survey::cores() : std::vector<plan::CpuSet>(), tasks, binding);
    getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

pid_t Spawner::start(std::size_t local)
{
    const Rank rank = brief_.ranks[local];
    boot::Environment environment = brief_.environment;
    const boot::Setter set = [&](const char* name, const std::string& value) {
        boot::set_variable(environment, name, value);
    };
    boot::Ticket{rank, brief_.size, brief_.socket, brief_.wishes, boot::LauncherMarks::in(environment)}.issue(
        set);
    if (uses_network_) {
        const plan::CpuSet cpus = shares_[local].empty() ? survey::own_cpus() : shares_[local];
        boot::show_pinning(pinboard_.pin(local, cpus, false).task, set);
    }

    const pid_t child = fork();
    if (child < 0) {
        fail_system("cannot start rank {} (see ulimit -u)", rank);
    }
    if (child == 0) {
        become_task(rank, shares_[local], environment);
    }
    return child;
}

void Spawner::become_task(Rank rank, const plan::CpuSet& cpus, const boot::Environment& environment)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != agent_) {
        _exit(1);
    }
    if (!cpus.empty()) {
        boot::bind_self(cpus);
    }
    if (rank != 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    setrlimit(RLIMIT_NOFILE, &descriptor_limit_);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    const std::vector<char*> arguments = boot::as_pointers(brief_.command.arguments);
    const std::vector<char*> variables = boot::as_pointers(environment);
    execvpe(arguments[0], arguments.data(), variables.data());

    // Users of other launchers name a program in the working folder with no "./".
    if (errno == ENOENT) {
        execve(arguments[0], arguments.data(), variables.data());
    }
    const int error = errno;
    send(errors_.second.get(), &error, sizeof error, MSG_DONTWAIT);
    _exit(status_not_found);
}

std::optional<boot::Abort> Spawner::failure_to_start()
{
    int error = 0;
    if (recv(errors_.first.get(), &error, sizeof error, MSG_DONTWAIT) <= 0) {
        return std::nullopt;
    }
    return boot::Abort{error == ENOENT ? status_not_found : status_not_runnable,
                       fmt::format("cannot run {} on {}: {}", brief_.command.arguments[0], brief_.node_name,
                                   std::generic_category().message(error))};
}

} // namespace moor::agent
