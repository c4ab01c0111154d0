#include "os/process.hpp"

#include "os/affinity.hpp"
#include "os/kernel_file.hpp"
#include "os/thread.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

namespace moor::os {
namespace {

constexpr int status_exec_failed = 127;

// It is noexcept so that the child can never unwind into its parent's code.
[[noreturn]] void run_child(const ChildSetup& setup, pid_t parent, const std::function<void()>& exec) noexcept
{
    if (setup.starts_session) {
        setsid();
    }
    if (setup.parent_death_signal != 0) {
        std::signal(setup.parent_death_signal, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, setup.parent_death_signal);
        if (getppid() != parent) {
            _exit(status_exec_failed);
        }
    }
    if (!setup.cpus.empty()) {
        bind_to_cpus(setup.cpus);
    }
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        const int source = setup.streams[stream];
        if (source != ChildSetup::inherit) {
            dup2(source == ChildSetup::null_input ? open("/dev/null", O_RDONLY | O_CLOEXEC) : source, stream);
        }
    }
    apply_limits(setup.limits);
    if (!setup.blocks_signals) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, nullptr);
    }
    exec();
    _exit(status_exec_failed);
}

// Everything that a helper's exec needs. It is built before the fork, because the child must not allocate.
struct PreparedExec {
    std::vector<char*> arguments;
    std::vector<char*> environment;
    std::vector<Descriptor> inherited; // duplicates, numbered above their final numbers
    long descriptor_limit = sysconf(_SC_OPEN_MAX);

    explicit PreparedExec(const HelperProgram& helper)
        : arguments(to_c_strings(helper.command)), environment(to_c_strings(helper.environment))
    {
        if (access(arguments[0], X_OK) != 0) {
            fail_system("cannot run {}, which is part of Moor's installation", arguments[0]);
        }
        const Descriptor null_device(open("/dev/null", O_RDWR | O_CLOEXEC));
        const int count = helper.descriptors.size();
        for (const int descriptor : helper.descriptors) {
            const int source = fcntl(descriptor, F_GETFD) < 0 ? null_device.get() : descriptor;
            if (!inherited.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, count))) {
                fail_system("cannot start {}", arguments[0]);
            }
        }
    }

    void exec() const
    {
        int next = 0;
        for (const Descriptor& descriptor : inherited) {
            dup2(descriptor.get(), next++);
        }
        if (syscall(SYS_close_range, next, ~0U, 0) != 0) { // before Linux 5.9
            while (next < descriptor_limit) {
                close(next++);
            }
        }
        execve(arguments[0], arguments.data(), environment.data());
    }
};

// The child shares this process's memory until `body` calls exec or returns, so `body` must not allocate.
template <class Body>
pid_t vfork_and_run(const Body& body)
{
    // NOLINTBEGIN(clang-analyzer-*fork): posix_spawn can neither daemonize nor set a parent-death signal
    const pid_t child = vfork();
    if (child == 0) {
        body();
        _exit(status_exec_failed);
    }
    // NOLINTEND(clang-analyzer-*fork)
    return child;
}

template <class Body>
pid_t start_helper(const HelperProgram& helper, const Body& body)
{
    const BlockedSignals blocked;
    const pid_t child = vfork_and_run(body);
    if (child < 0) {
        fail_system("cannot start {} (see ulimit -u)", helper.command[0]);
    }
    return child;
}

bool is_same_file(const std::string& one, const char* other)
{
    std::error_code ignored;
    return std::filesystem::equivalent(one, other, ignored);
}

// /proc/PID/stat reads "ID (NAME) STATE PARENT ...", where NAME may hold any character.
struct ProcessStat {
    char state = '\0';
    pid_t parent = 0;
};

ProcessStat read_process_stat(pid_t process)
{
    const std::string text = read_kernel_file(fmt::format("/proc/{}/stat", process));
    const std::size_t name_end = text.rfind(')');
    if (name_end == std::string::npos || name_end + 3 >= text.size()) {
        return {};
    }
    return {text[name_end + 2], static_cast<pid_t>(std::strtol(&text[name_end + 3], nullptr, 10))};
}

// Returns how many it has signalled.
int kill_children()
{
    int killed = 0;
    const std::unique_ptr<DIR, int (*)(DIR*)> processes(opendir("/proc"), closedir);
    while (const dirent* entry = processes ? readdir(processes.get()) : nullptr) {
        const pid_t process = parse_integer(entry->d_name).value_or(0);
        if (process > 0 && parent_of(process) == getpid() && kill(process, SIGKILL) == 0) {
            killed++;
        }
    }
    return killed;
}

} // namespace

std::vector<char*> to_c_strings(const std::vector<std::string>& strings)
{
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& text : strings) {
        pointers.push_back(const_cast<char*>(text.c_str()));
    }
    pointers.push_back(nullptr);
    return pointers;
}

pid_t fork_and_exec(const ChildSetup& setup, const std::function<void()>& exec)
{
    const pid_t parent = getpid();
    const BlockedSignals blocked;
    const pid_t child = fork();
    if (child == 0) {
        run_child(setup, parent, exec);
    }
    return child;
}

pid_t start_child(const HelperProgram& helper)
{
    const PreparedExec prepared(helper);
    return start_helper(helper, [&] {
        if (helper.dies_with_parent) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
        }
        prepared.exec();
    });
}

void start_detached(const HelperProgram& helper)
{
    const PreparedExec prepared(helper);
    const pid_t child = start_helper(helper, [&] {
        setsid();
        unbind_from_cpus(); // the caller may be bound to one core, which its rank needs
        vfork_and_run([&] { prepared.exec(); });
        _exit(0);
    });
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

Process::Process(pid_t id) : pidfd_(syscall(SYS_pidfd_open, id, 0)), id_(id)
{
    if (!pidfd_ && errno != ESRCH && errno != EINVAL) { // EINVAL: the process is in another PID namespace
        fail_system("cannot watch process {} (Moor needs Linux 5.3 or later)", id);
    }
}

Process::Process(Descriptor pidfd) : pidfd_(std::move(pidfd))
{
    constexpr std::string_view label = "\nPid:";
    const std::string text = read_kernel_file(fmt::format("/proc/self/fdinfo/{}", pidfd_.get()));
    if (const std::size_t found = text.find(label); found != std::string::npos) {
        id_ = static_cast<pid_t>(std::strtol(&text[found + label.size()], nullptr, 10));
    }
}

void Process::signal(int number) const
{
    syscall(SYS_pidfd_send_signal, pidfd_.get(), number, nullptr, 0);
}

pid_t parent_of(pid_t process)
{
    return read_process_stat(process).parent;
}

bool sees_same_files(pid_t process)
{
    return is_same_file(fmt::format("/proc/{}/ns/mnt", process), "/proc/self/ns/mnt") &&
           is_same_file(fmt::format("/proc/{}/root", process), "/");
}

bool is_stopped(pid_t process)
{
    const char state = read_process_stat(process).state;
    return state == 'T' || state == 't';
}

PtraceScope ptrace_scope()
{
    const std::string text = read_kernel_file("/proc/sys/kernel/yama/ptrace_scope");
    return static_cast<PtraceScope>(parse_integer(text).value_or(0));
}

bool has_children()
{
    siginfo_t unused = {};
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void kill_and_reap_children()
{
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) >= 0) {
        if (reaped > 0) {
            continue;
        }
        const int killed = kill_children();
        if (killed == 0) {
            return; // the remaining children belong to another user
        }
        for (int count = 0; count < killed; count++) {
            wait(nullptr);
        }
    }
}

void await_output_drained()
{
    int sleeps_left = 3000;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        struct stat status = {};
        const bool is_pipe = fstat(stream, &status) == 0 && S_ISFIFO(status.st_mode);
        for (int unread = 0;
             is_pipe && ioctl(stream, FIONREAD, &unread) == 0 && unread > 0 && sleeps_left > 0;
             sleeps_left--) {
            usleep(1000);
        }
    }
}

std::string describe_wait_status(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        const int number = WTERMSIG(wait_status);
        return fmt::format("was killed by signal {} ({})", number, strsignal(number));
    }
    return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

} // namespace moor::os
