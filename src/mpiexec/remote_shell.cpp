#include "mpiexec/remote_shell.hpp"

#include "rpc/daemons.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <cstring>

namespace moor::mpiexec {
namespace {

// For any login shell, csh included.
std::string shell_quoted(const std::string& word)
{
    std::string quoted = "'";
    for (const char letter : word) {
        quoted += letter == '\'' || letter == '!' ? fmt::format("'\\{}'", letter) : std::string(1, letter);
    }
    return quoted + "'";
}

[[noreturn]] void become_courier(const std::vector<std::string>& command, const os::Environment& environment,
                                 int input, int output, pid_t parent)
{
    setsid();
    signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (getppid() == parent) {
        execvpe(command[0].c_str(), os::to_c_strings(command).data(), os::to_c_strings(environment).data());
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0].c_str(), std::strerror(errno));
    }
    _exit(127);
}

} // namespace

std::vector<std::string> warden_here()
{
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path) == nullptr) {
        fail_system("cannot tell where mpiexec is installed");
    }
    return {path, "--warden"};
}

// A replacement may be rsh or the like, which has none of ssh's options.
std::vector<std::string> warden_by_ssh(const std::string& program, const std::string& host)
{
    std::vector<std::string> command = {program.empty() ? "ssh" : program};
    if (command[0] == "ssh" || command[0].ends_with("/ssh")) {
        command.insert(command.end(), {"-T", "-x", "-oBatchMode=yes"});
    }
    const std::vector<std::string> warden = warden_here();
    command.insert(command.end(), {host, shell_quoted(warden[0]), warden[1]});
    return command;
}

// The step takes all that the job has on these nodes, and shares it with any other step.
std::vector<std::string> wardens_by_srun(const std::string& program, const ProxyStep& step)
{
    const std::vector<std::string> warden = warden_here();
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
    command.insert(command.end(), warden.begin(), warden.end());
    return command;
}

RemoteShell::RemoteShell(os::EventLoop& loop, const std::vector<std::string>& command,
                         const os::Environment& environment, const ProxyConfig& summons,
                         std::function<void(const RemoteShell&)> ended)
    : name_(command[0].substr(command[0].rfind('/') + 1)), words_(memfd_create("moor", MFD_CLOEXEC))
{
    const std::string line = rpc::to_versioned_hex(encode(summons)) + "\n";
    const os::Descriptor input = rpc::create_sealed_memfd(std::as_bytes(std::span(line)));
    lseek(input.get(), 0, SEEK_SET);
    signal(SIGCHLD, SIG_DFL);
    const pid_t self = getpid();
    if (!words_ || (id_ = fork()) < 0) {
        fail_system("cannot start {} (see ulimit -n and -u)", name_);
    }
    if (id_ == 0) {
        become_courier(command, environment, input.get(), words_.get(), self);
    }
    process_ = os::Process(id_);
    watch_ = loop.watch(process_.descriptor(), [this, ended = std::move(ended)] {
        waitpid(id_, &wait_status_.emplace(0), 0);
        watch_ = {};
        ended(*this);
    });
}

RemoteShell::~RemoteShell()
{
    if (!has_ended()) {
        kill(-id_, SIGKILL);
        process_.signal(SIGKILL); // it may not have its own group yet
        waitpid(id_, nullptr, 0);
    }
}

void RemoteShell::recall() const
{
    if (!has_ended()) {
        kill(-id_, SIGTERM);
    }
}

std::string RemoteShell::account() const
{
    constexpr std::size_t most_lines = 8;
    char tail[4096];
    const off_t start =
        std::max<off_t>(0, lseek(words_.get(), 0, SEEK_CUR) - static_cast<off_t>(sizeof tail));
    const ssize_t size = pread(words_.get(), tail, sizeof tail, start);
    const auto lines = split({tail, size > 0 ? static_cast<std::size_t>(size) : 0}, "\r\n");

    std::string text = fmt::format(
        "{} {}", name_, has_ended() ? os::describe_wait_status(*wait_status_) : "is still running");
    for (const std::string& line : std::span(lines).last(std::min(lines.size(), most_lines))) {
        text += "\n  | " + line;
    }
    return text;
}

} // namespace moor::mpiexec
