// Starting, watching and ending other processes.
#pragma once

#include "os/descriptor.hpp"
#include "os/environment.hpp"
#include "util/cpu_set.hpp"

#include <sys/types.h>

#include <string>
#include <vector>

namespace moor::os {

// What execve takes. The strings must outlive it.
std::vector<char*> to_c_strings(const std::vector<std::string>& strings);

// A helper program. It starts with every signal blocked, because the signals of a job are for its ranks.
struct HelperProgram {
    std::vector<std::string> command; // a path and its arguments
    Environment environment;
    std::vector<int> descriptors; // become 0, 1, 2 and so on; -1 gives /dev/null. No others are inherited.
};

// Both are safe in a process that has threads.
pid_t start_child(const HelperProgram& helper);

// The helper is in a session of its own, and is not this process's child: wait() never sees it.
void start_detached(const HelperProgram& helper);

// Names one process for good, even if its id is used again. The descriptor is readable once it has ended.
class Process {
public:
    Process() = default;
    explicit Process(pid_t id);

    // False if the process had gone before it could be named.
    explicit operator bool() const { return static_cast<bool>(handle_); }
    int descriptor() const { return handle_.get(); }
    void signal(int number) const;

private:
    Descriptor handle_;
};

// 0 if the process has gone.
pid_t parent_of(pid_t process);

// Those that have ended and are not yet reaped count too.
bool has_children();

// Kills and reaps this process's children, until none is left. A subreaper thus ends all its descendants.
void kill_and_reap_children();

// Waits, for a few seconds at most, until any pipes that are this process's output and errors have been read.
// A launcher that is told to abort drops what is still in them.
void await_output_drained();

// For a status from wait(): "exited with status 3" or "was killed by signal 9 (Killed)".
std::string describe_wait_status(int wait_status);

// The exit status that a shell would give.
int exit_status_of(int wait_status);

// The CPUs that a process may use; none if it has gone.
CpuSet cpus_of(pid_t process);
void bind_to_cpus(const CpuSet& cpus);

} // namespace moor::os
