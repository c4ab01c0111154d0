#include "mpiexec/remote_shell.hpp"

#include "os/mapping.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <cstring>

namespace moor::mpiexec {
namespace {

// The quoting works in any login shell, including csh.
std::string shell_quoted(const std::string& word)
{
    std::string quoted = "'";
    for (const char character : word) {
        quoted += character == '\'' || character == '!' ? fmt::format("'\\{}'", character)
                                                        : std::string(1, character);
    }
    return quoted + "'";
}

// Runs in the child.
void exec_command(const std::vector<std::string>& command, const os::Environment& environment)
{
    execvpe(command[0].c_str(), os::to_c_strings(command).data(), os::to_c_strings(environment).data());
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0].c_str(), std::strerror(errno));
}

} // namespace

std::vector<std::string> local_proxy_command()
{
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path) == nullptr) {
        fail_system("cannot tell where mpiexec is installed");
    }
    return {path, "--proxy"};
}

// A replacement may be rsh or the like, which has none of ssh's options.
std::vector<std::string> ssh_proxy_command(const std::string& program, const std::string& host)
{
    std::vector<std::string> command = {program.empty() ? "ssh" : program};
    if (command[0] == "ssh" || command[0].ends_with("/ssh")) {
        command.insert(command.end(), {"-T", "-x", "-oBatchMode=yes"});
    }
    const std::vector<std::string> proxy = local_proxy_command();
    command.insert(command.end(), {host, shell_quoted(proxy[0]), proxy[1]});
    return command;
}

// The step gets all of the job's resources on these nodes, and shares them with other steps.
std::vector<std::string> srun_proxy_command(const std::string& program, const ProxyStep& step)
{
    const std::vector<std::string> proxy = local_proxy_command();
    const std::vector<std::string>& hosts = step.hosts;
    std::vector<std::string> command = {program.empty() ? "srun" : program,
                                        fmt::format("--nodes={}", hosts.size()),
                                        fmt::format("--ntasks={}", hosts.size()),
                                        "--ntasks-per-node=1",
                                        "--nodelist=" + fold_names(hosts),
                                        "--whole",
                                        "--overlap",
                                        "--cpu-bind=none",
                                        "--mpi=none",
                                        "--export=ALL",
                                        "--input=all",
                                        "--kill-on-bad-exit=1",
                                        "--wait=0"};
    command.insert(command.end(), step.options.begin(), step.options.end());
    command.insert(command.end(), proxy.begin(), proxy.end());
    return command;
}

RemoteShell::RemoteShell(os::EventLoop& loop, const std::vector<std::string>& command,
                         const os::Environment& environment, const ProxyConfig& proxy_config,
                         std::function<void(const RemoteShell&)> on_exited)
    : name_(command[0].substr(command[0].rfind('/') + 1)), output_(memfd_create("moor", MFD_CLOEXEC))
{
    const std::string line = rpc::to_versioned_hex(encode(proxy_config)) + "\n";
    const os::Descriptor input = os::create_sealed_memfd(std::as_bytes(std::span(line)));
    lseek(input.get(), 0, SEEK_SET);
    signal(SIGCHLD, SIG_DFL);
    const os::ChildSetup setup = {.starts_session = true,
                                  .parent_death_signal = SIGTERM,
                                  .streams = {input.get(), output_.get(), output_.get()}};
    if (!output_ || (pid_ = os::fork_and_exec(setup, [&] { exec_command(command, environment); })) < 0) {
        fail_system("cannot start {} (see ulimit -n and -u)", name_);
    }
    process_ = os::Process(pid_);
    watch_ = loop.watch(process_.descriptor(), [this, on_exited = std::move(on_exited)] {
        waitpid(pid_, &wait_status_.emplace(0), 0);
        watch_ = {};
        on_exited(*this);
    });
}

RemoteShell::~RemoteShell()
{
    if (!has_ended()) {
        kill(-pid_, SIGKILL);
        process_.signal(SIGKILL); // it may not have its own group yet
        waitpid(pid_, nullptr, 0);
    }
}

void RemoteShell::cancel() const
{
    if (!has_ended()) {
        kill(-pid_, SIGTERM);
    }
}

std::string RemoteShell::describe() const
{
    constexpr std::size_t max_lines = 8;
    char tail[4096];
    const off_t start =
        std::max<off_t>(0, lseek(output_.get(), 0, SEEK_CUR) - static_cast<off_t>(sizeof tail));
    const ssize_t size = pread(output_.get(), tail, sizeof tail, start);
    const auto lines = split({tail, size > 0 ? static_cast<std::size_t>(size) : 0}, "\r\n");

    std::string text = fmt::format(
        "{} {}", name_, has_ended() ? os::describe_wait_status(*wait_status_) : "is still running");
    for (const std::string& line : std::span(lines).last(std::min(lines.size(), max_lines))) {
        text += "\n  | " + line;
    }
    return text;
}

} // namespace moor::mpiexec
