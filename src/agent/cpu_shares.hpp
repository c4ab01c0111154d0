// Divides a node's CPUs among its tasks, as -bind-to and -map-by ask.
#pragma once

#include "rpc/step_config.hpp"
#include "util/cpu_set.hpp"

#include <vector>

namespace moor::agent {

// Returns the CPUs of each task. An empty set leaves a task unbound. `units` are what the binding hands out,
// such as cores. Tasks are dealt round-robin to the `groups`, such as packages, if there are any.
std::vector<CpuSet> share_cpus(const std::vector<CpuSet>& units, const std::vector<CpuSet>& groups,
                               std::size_t tasks, const rpc::Binding& binding);

} // namespace moor::agent
