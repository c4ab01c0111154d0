// Reads and sets CPU affinity, on machines with up to `max_cpus` CPUs.
#pragma once

#include "util/cpu_set.hpp"

#include <sys/types.h>

#include <vector>

namespace moor::os {

// The CPUs on which a process may run, in ascending order. Process 0 is the calling thread.
// On failure the list is empty and errno is set.
std::vector<unsigned> allowed_cpus(pid_t process = 0);

// The same as a set. It is empty if the process has exited, or if `process` is not a valid id.
CpuSet cpus_of(pid_t process);

// The calling thread's CPUs. Throws an Error if they cannot be read.
CpuSet own_cpus();

// Binds the calling thread. A failure is ignored, because an unbound rank still runs.
void bind_to_cpus(const CpuSet& cpus);

// Lets the calling thread run on every CPU that its cgroup allows. Safe between fork and exec.
void unbind_from_cpus();

} // namespace moor::os
