// Reads cgroup v2: which group a process is in, and who else is.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace moor::os {

constexpr const char* cgroup_mount = "/sys/fs/cgroup";

// The path below `cgroup_mount`, with a leading slash, from the text of /proc/PID/cgroup. Empty under cgroup
// v1.
std::string unified_cgroup(const std::string& listing);

// The same for a live process.
std::string cgroup_of(pid_t process);

// None if the group cannot be read.
std::vector<pid_t> processes_in_cgroup(const std::string& group);

} // namespace moor::os
