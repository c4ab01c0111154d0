#include "os/process.hpp"

#include "os/affinity.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>

namespace moor::os {
namespace {

// Everything that the child needs, made ahead: between fork and exec it may not allocate.
struct Launch {
    std::vector<char*> arguments;
    std::vector<char*> environment;
    std::vector<Descriptor> inherited; // copies, numbered above their final places
    long descriptor_limit = sysconf(_SC_OPEN_MAX);

    explicit Launch(const HelperProgram& helper)
        : arguments(to_c_strings(helper.command)), environment(to_c_strings(helper.environment))
    {
        if (access(arguments[0], X_OK) != 0) {
            fail_system("cannot run {}, which is part of Moor's installation", arguments[0]);
        }
        const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
        const int count = helper.descriptors.size();
        for (const int descriptor : helper.descriptors) {
            const int source = fcntl(descriptor, F_GETFD) < 0 ? nothing.get() : descriptor;
            if (!inherited.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, count))) {
                fail_system("cannot start {}", arguments[0]);
            }
        }
    }

    [[noreturn]] void execute() const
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
        _exit(127);
    }
};

// Blocks every signal across the fork, so that none of the parent's handlers runs in the child.
pid_t fork_with_signals_blocked(const char* program)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t child = fork();
    if (child != 0) {
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }
    if (child < 0) {
        fail_system("cannot start {} (see ulimit -u)", program);
    }
    return child;
}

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

pid_t start_child(const HelperProgram& helper)
{
    const Launch launch(helper);
    const pid_t child = fork_with_signals_blocked(launch.arguments[0]);
    if (child == 0) {
        launch.execute();
    }
    return child;
}

void start_detached(const HelperProgram& helper)
{
    const Launch launch(helper);
    const pid_t child = fork_with_signals_blocked(launch.arguments[0]);
    if (child == 0) {
        // The starter may be bound to one core, which its rank needs. The job's cgroup still applies.
        CpuMask everywhere;
        std::memset(everywhere.data(), 0xff, sizeof everywhere);
        sched_setaffinity(0, sizeof everywhere, everywhere.data());
        setsid();
        if (fork() == 0) {
            launch.execute();
        }
        _exit(0);
    }
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

Process::Process(pid_t id) : handle_(syscall(SYS_pidfd_open, id, 0))
{
    if (!handle_ && errno != ESRCH && errno != EINVAL) { // EINVAL: it is in another PID namespace
        fail_system("cannot watch process {} (Moor needs Linux 5.3 or later)", id);
    }
}

void Process::signal(int number) const
{
    syscall(SYS_pidfd_send_signal, handle_.get(), number, nullptr, 0);
}

pid_t parent_of(pid_t process)
{
    const Descriptor file(open(fmt::format("/proc/{}/stat", process).c_str(), O_RDONLY | O_CLOEXEC));
    char text[256] = {};
    if (read(file.get(), text, sizeof text - 1) <= 0) {
        return 0;
    }
    // "ID (NAME) STATE PARENT ...", where NAME may hold anything.
    const char* name_end = std::strrchr(text, ')');
    return name_end != nullptr ? std::strtol(name_end + 3, nullptr, 10) : 0;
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
            return; // what is left belongs to another user
        }
        for (int count = 0; count < killed; count++) {
            wait(nullptr);
        }
    }
}

void await_output_drained()
{
    int naps_left = 3000;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        struct stat status = {};
        const bool is_pipe = fstat(stream, &status) == 0 && S_ISFIFO(status.st_mode);
        for (int unread = 0; is_pipe && ioctl(stream, FIONREAD, &unread) == 0 && unread > 0 && naps_left > 0;
             naps_left--) {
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

CpuSet cpus_of(pid_t process)
{
    return process > 0 ? CpuSet::of(allowed_cpus(process)) : CpuSet();
}

void bind_to_cpus(const CpuSet& cpus)
{
    CpuMask mask = {};
    for (const unsigned cpu : cpus.list()) {
        CPU_SET_S(cpu, sizeof mask, mask.data());
    }
    sched_setaffinity(0, sizeof mask, mask.data()); // a rank that stays unbound still runs
}

} // namespace moor::os
