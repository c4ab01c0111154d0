// The CPUs on which a process may run, on a machine of any size.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <vector>

namespace moor::os {

constexpr unsigned max_cpus = 65536;

// One cpu_set_t holds 1,024 CPUs, and the kernel refuses to fill it on a machine that could have more.
using CpuMask = std::array<cpu_set_t, max_cpus / CPU_SETSIZE>;

// Ascending. None if the kernel does not tell, and then errno says why. 0 stands for the calling thread.
std::vector<unsigned> allowed_cpus(pid_t process = 0);

} // namespace moor::os
