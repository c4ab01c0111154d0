// Starts, watches and kills other processes.
#pragma once

#include "os/descriptor.hpp"
#include "os/environment.hpp"
#include "os/rlimits.hpp"
#include "util/cpu_set.hpp"

#include <sys/types.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

namespace moor::os {

// A null-terminated array of pointers into `strings`, as execve takes it.
std::vector<char*> to_c_strings(const std::vector<std::string>& strings);

// What a child does between fork and exec, in this order.
struct ChildSetup {
    static constexpr int inherit = -1;
    static constexpr int null_input = -2; // /dev/null, for reading

    bool starts_session = false;
    int parent_death_signal = 0; // gets its default action; the child exits if the parent has died already
    CpuSet cpus = {};            // empty keeps the parent's
    std::array<int, 3> streams = {inherit, inherit, inherit}; // the descriptors that become 0, 1 and 2
    std::vector<ResourceLimit> limits = {};
    bool blocks_signals = false; // all of them; otherwise none is blocked
};

// Forks. The child applies `setup` and calls `exec`, and exits with 127 if that returns. No signal handler of
// the parent's runs before the setup is done. Returns the child's id, or -1 with errno set.
// In a process that has threads, `exec` must not allocate, and `setup.cpus` must be empty.
pid_t fork_and_exec(const ChildSetup& setup, const std::function<void()>& exec);

// One of Moor's own programs. It starts with all signals blocked, because a job's signals are for its ranks.
struct HelperProgram {
    std::vector<std::string> command; // a path and its arguments
    Environment environment;
    std::vector<int> descriptors;  // become 0, 1, 2 and so on; -1 gives /dev/null. No others are inherited.
    bool dies_with_parent = false; // for start_child, in a process that has no threads
};

// Both are safe in a process that has threads, and throw an Error on failure. They copy no page tables, so a
// large process can afford them.
pid_t start_child(const HelperProgram& helper);

// Starts the helper as a daemon: it is unbound and in a new session, and this process's wait() never sees it.
void start_detached(const HelperProgram& helper);

// A pidfd: it refers to one process even if the id is reused, and becomes readable when the process exits.
class Process {
public:
    Process() = default;
    explicit Process(pid_t id);
    explicit Process(Descriptor pidfd);

    // False if the process had exited before the pidfd was opened.
    explicit operator bool() const { return static_cast<bool>(pidfd_); }
    int descriptor() const { return pidfd_.get(); }
    const Descriptor& pidfd() const { return pidfd_; }
    void signal(int number) const;

    // 0 or less if the process is in a PID namespace that this one cannot see.
    pid_t id() const { return id_; }

private:
    Descriptor pidfd_;
    pid_t id_ = 0;
};

// 0 if the process has exited.
pid_t parent_of(pid_t process);

// Whether the process has this one's mount namespace and root. False if /proc does not tell.
bool sees_same_files(pid_t process);

// Whether a signal or a debugger has stopped the process.
bool is_stopped(pid_t process);

// Yama's kernel.yama.ptrace_scope: which of the user's processes one may trace, or read and write by CMA.
enum class PtraceScope { any, descendants, only_as_admin, none };

// `any` if the kernel has no Yama.
PtraceScope ptrace_scope();

// Zombies count too.
bool has_children();

// Kills and reaps this process's children until none is left. In a subreaper that ends all descendants.
void kill_and_reap_children();

// If standard output or error is a pipe, waits a few seconds at most for its reader to empty it.
// A launcher that is told to abort drops whatever is still in the pipes.
void await_output_drained();

// For a status from wait(): "exited with status 3" or "was killed by signal 9 (Killed)".
std::string describe_wait_status(int wait_status);

// The exit status that a shell would give.
int exit_status_of(int wait_status);

} // namespace moor::os
