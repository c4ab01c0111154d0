// Reads the CPU time limit of this process's cgroups.
#pragma once

#include <string>

namespace moor::os {

// The tightest cgroup v2 limit between this process's group and the root, in CPUs. Infinity if there is none.
double cpu_quota(const std::string& root = "");

} // namespace moor::os
