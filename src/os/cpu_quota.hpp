// How much CPU time this process's control groups allow.
#pragma once

#include <string>

namespace moor::os {

// In CPUs: the tightest cgroup v2 limit from this process's group up to the root, or infinity.
double cpu_quota(const std::string& root = "");

} // namespace moor::os
